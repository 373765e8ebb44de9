"""Real spark-submit against the standalone cluster of scripts/cluster."""

import json
import sys
import time
import uuid

import corpus
import numpy as np
import pandas as pd
import pytest
from pyspark import TaskContext
from pyspark.sql import functions
from support import ROOT, people, spark_session

import lr_spark

pytestmark = pytest.mark.deployment
EXPECTED = lr_spark.train(people())
ALWAYS = ("--distribute", "always")


def test_the_zip_serves_nodes_that_lack_the_package(run, master, home, node_python, cli):
    run(node_python, "-c", "import lr_spark", code=1)
    data = cli.file(people())

    def submit(job, *options, code=0):
        settings = ["--properties-file", ROOT / "conf/standalone.conf", "--py-files", home / "dist/lr_spark.zip"]
        command = ["spark-submit", "--master", master, *settings, home / f"jobs/{job}.py", *options, *ALWAYS]
        done = run(*command, code=code, PYSPARK_PYTHON=node_python)
        assert "Traceback" not in done.stdout + done.stderr and "\tat " not in done.stdout + done.stderr
        return done

    submit("train", "--input", data, "--output", cli.model)
    assert cli.metrics["objective"] == pytest.approx(EXPECTED.summary["objective"], rel=1e-9)
    submit("predict", "--model", cli.model, "--input", data, "--output", cli.scores)
    assert list(pd.read_parquet(cli.scores).prediction) == list(EXPECTED.predict(people()).prediction)
    printed = submit("evaluate", "--model", cli.model, "--input", data).stdout
    assert json.loads(printed[printed.index("{\n") : printed.rindex("}") + 1])["rows"] == 600
    refused = submit("train", "--input", data, "--output", cli.folder / "other", "--master", "local[1]", code=2)
    assert "contradicts" in refused.stdout + refused.stderr


def test_a_million_ids_are_left_out_within_sparks_default_heap(run, master, home, node_python, cli):
    rng = np.random.default_rng(0)
    x, ids = rng.normal(size=1_000_000).round(3), [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(1_000_000)]
    frame = pd.DataFrame({"customer": ids, "x": x, "label": x + rng.logistic(size=len(x)) > 0})
    options = ["--input", cli.file(frame.to_csv(index=False)), "--output", cli.model, "--where", "x > -9"]
    submit = ["spark-submit", "--master", master, "--py-files", home / "dist/lr_spark.zip", home / "jobs/train.py"]
    run(*submit, *options, PYSPARK_PYTHON=node_python)
    assert cli.metrics["rows"] == 1_000_000 and cli.coefficients == pytest.approx({"(intercept)": 0, "x": 1}, abs=0.02)


def test_executors_that_lack_hdfs_native_let_spark_fetch(run, master, home, node_python, hdfs, cli):
    corpus.upload(hdfs, cli.file(people(), "in/data.parquet").parent, "people")
    submit = ["spark-submit", "--master", master, "--py-files", home / "dist/lr_spark.zip", home / "jobs/train.py"]
    options = ["--input", f"{hdfs.url}/people", "--output", cli.model, *ALWAYS]
    done = run(*submit, *options, PYSPARK_PYTHON=node_python, PYSPARK_DRIVER_PYTHON=sys.executable)
    assert (done.stdout + done.stderr).count("hdfs-native") == 1
    assert cli.metrics["objective"] == pytest.approx(EXPECTED.summary["objective"], rel=1e-9)


def test_the_archive_serves_bare_nodes(run, master, cli):
    archive = run(ROOT / "scripts/package", "archive", cli.folder).stdout.strip()
    settings = ["--archives", f"{archive}#env", "--conf", "spark.pyspark.python=./env/bin/python"]
    settings += ["--conf", "spark.pyspark.driver.python=python"]
    options = ["--input", cli.file(people()), "--output", cli.model, *ALWAYS]
    run("spark-submit", "--master", master, *settings, ROOT / "jobs/train.py", *options)
    assert cli.metrics["objective"] == pytest.approx(EXPECTED.summary["objective"], rel=1e-9)


def test_a_speculative_copy_of_a_task_counts_no_row_twice(master, cli, tmp_path):
    (events := tmp_path / "events").mkdir()
    logged = {"enabled": "true", "dir": events, "compress": "false", "rolling.enabled": "false"}
    settings = {f"spark.eventLog.{key}": value for key, value in logged.items()}
    settings |= {"spark.speculation": "true", "spark.speculation.task.duration.threshold": "500ms"}
    settings |= {"spark.speculation.quantile": 0.1, "spark.speculation.efficiency.enabled": "false"}

    def straggles(is_last):
        time.sleep(4 * (is_last and not TaskContext.get().attemptNumber()))
        return True

    table = people().assign(last=np.arange(600) == 599)
    paths = [str(cli.file(table[start : start + 300], f"in/{start}.parquet")) for start in (0, 300)]
    with spark_session(master, tmp_path / "scratch", **settings) as spark:
        rows = spark.read.parquet(*paths).where(functions.udf(straggles, "boolean")("last")).drop("last")
        summary = lr_spark.train(rows, distribute="always", partitions=2).summary
    assert summary["rows"] == 600 and summary["objective"] == pytest.approx(EXPECTED.summary["objective"], rel=1e-9)
    lines = next(events.glob("app-*")).read_text().splitlines()
    assert any(event["Task Info"]["Speculative"] for event in map(json.loads, lines) if "Task Info" in event)
