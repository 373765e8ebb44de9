"""Tasks on Spark's executors. Each gets a share: a list of splits, or the batches of a DataFrame's partition."""

import pickle
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, SparkContext, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from lr_spark.core.shards import M, Shards
from lr_spark.features.batch_parser import BatchParser
from lr_spark.features.profile import Profile
from lr_spark.features.source import Batches, Reader
from lr_spark.spark import tasks
from lr_spark.spark.session import IN_UTC, private_copy
from lr_spark.spark.shards import StagedFiles, StagedShards, gather, parcel_of
from lr_spark.spark.types import arrow_schema, conformed

SHARE_BYTES = 2**30  # a lost share is read again by one core
MOST_SHARES = 500  # unless there are more cores: the driver spends milliseconds on each in every pass
# Generous guesses at one task's result, which decide how many of them are merged at once.
METRICS_BYTES, PROFILE_BYTES, PROFILE_WITH_LEVELS_BYTES = 2**22, 2**17, 2**25
PerShare = Callable[[int, Any], Any]


def share_count(context: SparkContext, size: int, given: int | None) -> int:
    """Each task costs tens of milliseconds in every pass, so there are as few as keep all cores busy."""
    cores = context.defaultParallelism
    rounds = min(-(-size // (SHARE_BYTES * cores)), MOST_SHARES // cores)
    return given or cores * max(1, rounds)


class SparkTasks(ABC):
    """A placement."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark, self.context = spark, spark.sparkContext
        self.staging: StagedFiles | None = None

    @abstractmethod
    def rdd(self, function: PerShare) -> RDD:
        """One item a partition: the function of its number and its share."""

    @abstractmethod
    def frame(self, read: Reader, schema: StructType) -> DataFrame:
        """The batches that `read` makes of the shares."""

    def check(self) -> None:  # noqa: B027
        """Called after the shares have been read."""

    def run(self, read: Callable[[Any], Iterator[Any]], task: Callable[[int, Iterator[Any]], M]) -> M:
        with parcel_of(self.context, partial(tasks.on_share, read, task)) as parcel:
            results = self.rdd(partial(tasks.run_on_share, parcel))
            result = gather(results, results.getNumPartitions(), METRICS_BYTES).result()
        self.check()
        return result

    def stage(self, read: Reader, parser: BatchParser) -> tuple[Shards, Profile]:
        self.close()
        self.staging = StagedFiles(
            lambda run: self.rdd(partial(tasks.on_share, read, partial(tasks.stage_shard, run, parser)))
        )
        has_levels = any(column.kind.has_levels for column in parser.columns)
        size = PROFILE_WITH_LEVELS_BYTES if has_levels else PROFILE_BYTES
        profile = self.staging.reduce(tasks.load_profile, next, size)
        self.check()
        return StagedShards(self.staging), profile

    def close(self) -> None:
        if self.staging is not None:
            self.staging.close()
            self.staging = None


class ListTasks(SparkTasks):
    """The driver deals the shares."""

    def __init__(self, spark: SparkSession, shares: list[Any]) -> None:
        super().__init__(spark)
        self.shares = shares

    def rdd(self, function: PerShare) -> RDD:
        numbered = self.context.parallelize(list(enumerate(self.shares)), len(self.shares))
        return numbered.mapPartitions(partial(_on_listed, function))

    def frame(self, read: Reader, schema: StructType) -> DataFrame:
        numbers = private_copy(self.spark, IN_UTC).range(len(self.shares), numPartitions=len(self.shares))
        return _mapped(numbers, partial(_read_numbered, read, self.shares), schema)


def _on_listed(function: PerShare, numbered: Iterable[tuple[int, Any]]) -> Iterator[Any]:
    return (function(number, share) for number, share in numbered)


def _read_numbered(read: Reader, shares: list[Any], numbers: Batches) -> Batches:
    for number in (number for batch in numbers for number in batch.column(0).to_pylist()):
        yield from read(shares[number])


class FrameTasks(SparkTasks):
    """Spark deals the rows of a DataFrame, and `decode` makes a share of each partition's batches."""

    def __init__(self, rows: DataFrame, decode: Callable[[Batches], Any], count: int) -> None:
        super().__init__(rows.sparkSession)
        self.rows, self.decode, self.count = rows, decode, count

    def rdd(self, function: PerShare) -> RDD:
        results = self.rows.coalesce(self.count).mapInArrow(partial(_on_arrow, self.decode, function), "result binary")
        rdd = results.rdd.map(lambda row: pickle.loads(row[0]))
        if rdd.getNumPartitions():
            return rdd
        return self.context.parallelize([0], 1).map(lambda number: function(number, iter(())))

    def frame(self, read: Reader, schema: StructType) -> DataFrame:
        return _mapped(self.rows, partial(_read_decoded, self.decode, read), schema)


def _on_arrow(decode: Callable[[Batches], Any], function: PerShare, batches: Batches) -> Batches:
    context = TaskContext.get()
    assert context is not None
    result = function(context.partitionId(), decode(batches))
    deque(batches, maxlen=0)  # a worker that leaves input unread is killed
    yield pa.RecordBatch.from_arrays([pa.array([pickle.dumps(result)])], ["result"])


def _read_decoded(decode: Callable[[Batches], Any], read: Reader, batches: Batches) -> Batches:
    return read(decode(batches))


def _mapped(rows: DataFrame, function: Callable[[Batches], Batches], schema: StructType) -> DataFrame:
    return rows.mapInArrow(partial(conformed, function, arrow_schema(schema)), schema)
