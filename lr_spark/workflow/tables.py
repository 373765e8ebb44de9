"""Data that a Python caller holds: a Spark DataFrame, or a pandas or Arrow table in this process."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import pyarrow as pa

from lr_spark.errors import InputError, first_line
from lr_spark.features.source import Source
from lr_spark.placement.tables import TableSource

T = TypeVar("T")


def is_spark_frame(data: Any) -> bool:
    if type(data).__module__.startswith("pyspark.sql.connect"):
        raise InputError("Spark Connect has no RDDs, which lr_spark needs. Use a classic SparkSession.")
    return isinstance(data, getattr(sys.modules.get("pyspark.sql"), "DataFrame", ()))


def arrow_table(data: Any) -> pa.Table:
    try:
        return pa.Table.from_pandas(data, preserve_index=False) if hasattr(data, "iloc") else pa.table(data)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Give a Spark, pandas or Arrow table with one type a column: {first_line(error)}") from None


def with_source(data: Any, partitions: int | None, action: Callable[[Source], T]) -> T:
    """Nothing that the action staged outlives it."""
    if is_spark_frame(data):
        from lr_spark.spark.frames import consistently

        return consistently(data, partitions, action)
    with closing(TableSource(arrow_table(data), partitions)) as source:
        return action(source)
