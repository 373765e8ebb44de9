"""Nothing is lost: not to a failure, a kill, or a careless --output."""

import resource
import subprocess
import sys
import time

import kills
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import fs
from support import numbers, people, table_of

import lr_spark
from lr_spark.features.kinds import Kinds
from lr_spark.features.selection import Selection
from lr_spark.features.source import Outline
from lr_spark.options import FitOptions
from lr_spark.spark.tasks import stage_shard
from lr_spark.storage.local import LocalStorage


@pytest.mark.parametrize("has_folders", [True, False], ids=["folders", "like an object store"])
def test_after_a_kill_at_any_step_the_output_is_whole_or_unmarked_and_the_command_succeeds(
    cli, monkeypatch, has_folders
):
    monkeypatch.setattr(LocalStorage, "moves_folders", has_folders)
    monkeypatch.setattr(LocalStorage, "uploads_whole", not has_folders)
    kills.check_publishing(cli, monkeypatch, LocalStorage, fs.LocalFileSystem(), str(cli.folder), str(cli.folder))


def test_scores_go_into_a_mount_point_which_cannot_be_swapped(cli, monkeypatch):
    cli.train(data := cli.file(people()))
    cli.scores.mkdir()
    folder = cli.scores.stat().st_ino
    monkeypatch.setattr("os.path.ismount", lambda path: path == str(cli.scores))
    assert len(cli.predict(data)) == len(cli.predict(data)) == 600 and cli.scores.stat().st_ino == folder


def test_a_damaged_model_can_be_replaced(cli):
    data = cli.file(people())
    cli.train(data)
    whole = (path := cli.model / "coefficients.parquet").read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:-20] + bytes(20), b""):
        path.write_bytes(damaged)
        assert "model" in cli("show", cli.model, code=2).log
        cli.train(data)
        assert "age" in cli.coefficients


def test_no_run_replaces_what_it_did_not_write(cli):
    data = cli.file(people(), "in/data.parquet")
    precious = cli.file("mine", "other/part-0.parquet")
    cli.train(data)
    cli.predict(data)
    predict = ["predict", "--model", cli.model, "--overwrite", "--input"]
    for output in (precious.parent, precious, data.parent, data.parent / "below", cli.folder):
        cli("train", "--input", data.parent, "--output", output, "--overwrite", code=2)
        cli(*predict, data.parent, "--output", output, code=2)
    cli(*predict, data, "--output", cli.model, code=2)
    cli(*predict, cli.scores, "--output", cli.scores, "--keep", "id", code=2)
    cli("train", "--input", data, "--output", cli.scores, "--overwrite", code=2)
    note = cli.file("mine", "scores/notes.txt")
    cli(*predict, data, "--output", cli.scores, code=2)
    assert precious.read_text() == note.read_text() == "mine" and data.exists() and cli.coefficients


def test_replacing_needs_overwrite_and_a_failure_keeps_the_old_output(cli):
    data = cli.file(people())
    cli.train(data)
    before, scores = cli.metrics["run_id"], cli.predict(data)
    assert "--overwrite" in cli("train", "--input", data, "--output", cli.model, code=2).log
    assert "--max-iter" in cli.train(data, "--max-iter", 1, code=3).log
    bad = cli.file(people().assign(age=float("inf")), "bad.parquet")
    cli("predict", "--model", cli.model, "--input", bad, "--output", cli.scores, "--overwrite", code=2)
    assert cli.metrics["run_id"] == before
    pd.testing.assert_frame_equal(pd.read_parquet(cli.scores), scores)


def test_the_same_command_resumes_after_sigkill(cli):
    data = cli.file(table_of(*numbers()))
    options = ["--solver", "gd", "--learning-rate", 1e-4, "--max-iter", 1500, "--allow-unconverged"]
    command = [sys.executable, "-m", "lr_spark", "train", "--input", data, "--output", cli.model, *options]
    with subprocess.Popen([*map(str, command), "--checkpoint-seconds", "0.02"], stderr=subprocess.DEVNULL) as process:
        while not (cli.model / "_checkpoint.npz").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    checkpoint = (cli.model / "_checkpoint.npz").read_bytes()
    assert "Resuming" in cli.train(data, *options).log
    resumed, passes = cli.coefficients, cli.metrics["passes"]
    assert not (cli.model / "_checkpoint.npz").exists()
    cli.train(data, *options)
    assert resumed == pytest.approx(cli.coefficients, rel=1e-9) and passes < cli.metrics["passes"]
    (cli.model / "_checkpoint.npz").write_bytes(checkpoint)
    assert "Resuming" not in cli.train(cli.file(table_of(*numbers(seed=1))), *options).log


def test_a_full_scratch_disk_gives_a_clear_error_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    table = table_of(*numbers(300_000))
    parser = Kinds(Selection(Outline(table.schema), FitOptions())).first_guess()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**23, limits[1]))
    try:
        handle = stage_shard("run", parser, 0, iter(table.to_batches()))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "disk is full" in str(handle.error)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_credentials_in_a_path_reach_no_log(cli):
    assert "s3cret" not in cli.train("s3a://key:s3cret@bucket/data", code=2).log


def test_saving_from_python_follows_the_same_rules(tmp_path):
    model = lr_spark.train(pa.table(people()))
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="overwrite"):
        model.save(tmp_path / "model")
