"""DataFrames as input: from Spark's own readers, or from a caller."""

import uuid
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

from lr_spark.errors import SourceChanged
from lr_spark.options import InputOptions, assignments
from lr_spark.progress import log
from lr_spark.spark.failures import plain_errors
from lr_spark.spark.lines import literal_path
from lr_spark.spark.session import private_copy
from lr_spark.spark.sources import SHARD_BYTES, FrameSource

T = TypeVar("T")
READER_DEFAULTS = {"json": {"mode": "FAILFAST"}, "xml": {"mode": "FAILFAST"}}  # Spark's would make bad rows null
SETTINGS: dict[str, object] = {
    "spark.sql.codegen.maxFields": 400,  # above it Spark reads Parquet row by row
    "spark.sql.files.maxPartitionBytes": SHARD_BYTES,  # smaller cuts leave splits that hold no row group
}


def read_frame(
    spark: SparkSession, paths: list[str], file_format: str | None, base: str | None, options: InputOptions
) -> DataFrame:
    given = READER_DEFAULTS.get(file_format or "", {}) | assignments("reader_option", options.reader_option)
    if base:
        given.setdefault("basePath", f"file:{base}" if base.startswith("/") else base)
    unset = {key: value for key, value in SETTINGS.items() if spark.conf.get(key, None) is None}
    reader = private_copy(spark, unset).read.options(**given)
    if options.table:
        return reader.table(options.table)
    return reader.format(file_format or "parquet").load([literal_path(path) for path in paths] or None)


def consistently(frame: DataFrame, partitions: int | None, action: Callable[[FrameSource], T]) -> T:
    """Run an action on a DataFrame and free what it staged.

    A DataFrame is normally read once. If part of it must be read again and differs, as after `rand` or `sample`, the
    action starts over on a copy that Spark stores.
    """
    with plain_errors():
        try:
            with closing(FrameSource(frame, partitions)) as source:
                return action(source)
        except SourceChanged:
            log.info("The DataFrame is not deterministic: starting again from a stored copy")
        # The filter makes it a plan of our own, so that unpersisting leaves the caller's cache alone.
        stored = frame.where(f"'{uuid.uuid4().hex}' is not null").persist(StorageLevel.DISK_ONLY)
        try:
            with closing(FrameSource(stored, partitions)) as source:
                return action(source)
        finally:
            stored.unpersist()
