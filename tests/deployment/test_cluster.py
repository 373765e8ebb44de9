"""Real spark-submit against the standalone cluster of scripts/cluster."""

import json
import sys
import uuid

import corpus
import numpy as np
import pandas as pd
import pytest
from support import ROOT, people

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
