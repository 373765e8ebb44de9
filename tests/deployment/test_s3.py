"""Input, model and scores on MinIO, through Hadoop's s3a. scripts/test --all runs this on Spark 3.5."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs
from services import S3_KEY, S3_REGION, S3_SECRET
from support import people, spark_session

import lr_spark
from lr_spark.spark.hadoop import HadoopStorage

pytestmark = pytest.mark.deployment
FRAME = people()
EXPECTED = lr_spark.train(FRAME)


@pytest.fixture(scope="module")
def spark(s3, tmp_path_factory):
    jars = Path(os.environ["S3A_CONNECTOR"])
    connector = [str(next(jars.rglob(name))) for name in ("hadoop-aws-*.jar", "aws-java-sdk-bundle-*.jar")]
    s3a = {
        "endpoint": s3.environment["AWS_ENDPOINT_URL"],
        "endpoint.region": S3_REGION,
        "path.style.access": "true",
        "access.key": S3_KEY,
        "secret.key": S3_SECRET,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    settings = {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}
    # The connector must be there when the JVM starts, so this module needs a pytest process of its own.
    settings["spark.driver.extraClassPath"] = os.pathsep.join(connector)
    with spark_session("local[2]", tmp_path_factory.mktemp("scratch"), **settings) as session:
        yield session


def names(s3, folder):
    return sorted(info.base_name for info in s3.filesystem.get_file_info(fs.FileSelector(f"bucket/{folder}")))


def content(s3, path):
    with s3.filesystem.open_input_stream(f"bucket/{path}") as stream:
        return stream.read()


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_training_and_scoring_twice_over(spark, s3, cli, extension):
    with s3.filesystem.open_output_stream(f"bucket/{extension}/in/day=1/my data.{extension}") as stream:
        if extension == "csv":
            stream.write(FRAME.to_csv(index=False).encode())
        else:
            pq.write_table(pa.table(FRAME), stream)
    data, model, scores = (f"s3a://bucket/{extension}/{name}" for name in ("in", "model", "scores"))
    for strength in (0.01, 1):
        log = cli("train", "--input", data, "--output", model, "--overwrite", "--c", strength).log
        cli("predict", "--model", model, "--input", data, "--output", scores, "--overwrite")
    assert lr_spark.load(model).summary["objective"] == pytest.approx(EXPECTED.summary["objective"], rel=1e-9)
    assert names(s3, extension) == ["in", "model", "scores"] and "_SUCCESS" in names(s3, f"{extension}/scores")
    assert names(s3, f"{extension}/model") == ["coefficients.parquet", "metrics.json", "report.html"]
    written = pq.read_table(f"bucket/{extension}/scores", filesystem=s3.filesystem).sort_by("id")
    np.testing.assert_allclose(written["probability"], EXPECTED.predict(FRAME).probability)
    published = b"".join(content(s3, f"{extension}/model/{name}") for name in names(s3, f"{extension}/model"))
    assert S3_SECRET.encode() not in published + log.encode()


def test_a_reader_finds_a_whole_model_after_each_step_of_a_replacement(spark, s3, monkeypatch):
    EXPECTED.save("s3a://bucket/replaced")
    newer, seen = lr_spark.train(FRAME, c=0.01), []

    def observed(step):
        def run(*arguments):
            step(*arguments)
            table = pq.read_table(pa.BufferReader(content(s3, "replaced/coefficients.parquet")))
            seen.append(tuple(table["coefficient"].to_pylist()))

        return run

    for name in ("write", "rename", "delete"):
        monkeypatch.setattr(HadoopStorage, name, observed(getattr(HadoopStorage, name)))
    newer.save("s3a://bucket/replaced", overwrite=True)
    assert list(dict.fromkeys(seen)) == [tuple(model.coefficients.coefficient) for model in (EXPECTED, newer)]


def test_a_missing_bucket_and_a_wrong_key_are_short_errors(spark, cli):
    assert "nowhere" in cli.train("s3a://nowhere/data.csv", code=2).log
    spark.conf.set("fs.s3a.bucket.locked.secret.key", "wrong-secret")
    log = cli.train("s3a://locked/data.csv", code=2).log
    assert "locked" in log and "wrong-secret" not in log
