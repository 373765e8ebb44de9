"""Sources on the cluster: files that the executors decode themselves, and any DataFrame through mapInArrow."""

import pickle
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, SparkContext, TaskContext
from pyspark.sql import DataFrame

from lr_spark.core.shards import M, Shards
from lr_spark.features.chunks import Chunker
from lr_spark.features.profile import Profile
from lr_spark.features.source import Batches, Outline
from lr_spark.formats.files import Split
from lr_spark.formats.reader import SplitReader
from lr_spark.spark import tasks
from lr_spark.spark.shards import StagedShards, Staging, gather, parcel_of
from lr_spark.spark.transfer import Transfer
from lr_spark.spark.types import arrow_schema

SHARD_BYTES = 2**30  # a lost shard is read again by one core
MOST_SHARDS = 500  # unless there are more cores: the driver spends milliseconds on each in every pass
SUMMARY_BYTES = 2**24  # a generous guess at one shard's vocabularies or metrics
PerShard = Callable[[int, Batches], Any]


def shard_count(context: SparkContext, size: int, given: int | None) -> int:
    """Each task costs tens of milliseconds in every pass, so there are as few as keep all cores busy."""
    cores = context.defaultParallelism
    rounds = min(-(-size // (SHARD_BYTES * cores)), MOST_SHARDS // cores)
    return given or cores * max(1, rounds)


def ignoring_shard(function: Callable[[Batches], M], shard: int, batches: Batches) -> M:
    return function(batches)


class ClusterSource(ABC):
    def __init__(self, context: SparkContext, outline: Outline) -> None:
        self.context, self.outline = context, outline
        self.staging: Staging | None = None

    @abstractmethod
    def rdd(self, columns: list[str], function: PerShard) -> RDD:
        """One item a partition: the function of its number and its batches."""

    def reduce(self, columns: list[str], function: Callable[[Batches], M]) -> M:
        return self.reduce_numbered(columns, partial(ignoring_shard, function))

    def reduce_numbered(self, columns: list[str], function: Callable[[int, Batches], M]) -> M:
        with parcel_of(self.context, function) as parcel:
            results = self.rdd(columns, partial(tasks.run_on_batches, parcel))
            return gather(results, results.getNumPartitions(), SUMMARY_BYTES // 4).result()

    def stage(self, chunker: Chunker) -> tuple[Shards, Profile]:
        self.close()
        self.staging = Staging(lambda run: self.rdd(chunker.names, partial(tasks.stage_shard, run, chunker)))
        size = SUMMARY_BYTES if any(column.kind.has_levels for column in chunker.columns) else 2**17
        return StagedShards(self.staging), self.staging.reduce(tasks.load_profile, next, size)

    def close(self) -> None:
        if self.staging is not None:
            self.staging.close()
            self.staging = None


class FileSource(ClusterSource):
    def __init__(self, context: SparkContext, outline: Outline, reader: SplitReader, shards: list[list[Split]]) -> None:
        super().__init__(context, outline)
        self.reader, self.shards = reader, shards

    def rdd(self, columns: list[str], function: PerShard) -> RDD:
        numbered = self.context.parallelize(list(enumerate(self.shards)), len(self.shards))
        return numbered.mapPartitions(partial(_read_splits, self.reader, columns, function))


def _read_splits(
    reader: SplitReader, columns: list[str], function: PerShard, shards: Iterable[tuple[int, list[Split]]]
) -> Iterator[Any]:
    return (function(shard, reader.read_local(splits, columns)) for shard, splits in shards)


class FrameSource(ClusterSource):
    def __init__(self, frame: DataFrame, partitions: int | None = None, outline: Outline | None = None) -> None:
        super().__init__(frame.sparkSession.sparkContext, outline or Outline(arrow_schema(frame.schema)))
        self.frame, self.partitions = frame, partitions

    def selected(self, columns: list[str]) -> DataFrame:
        """By position, so that no name needs quoting."""
        position = {name: index for index, name in enumerate(self.frame.columns)}
        numbered = self.frame.toDF(*(f"c{index}" for index in range(len(self.frame.columns))))
        return numbered.selectExpr(*(f"c{position[name]}" for name in columns))

    def encoded(self, columns: list[str]) -> tuple[DataFrame, Callable[[Batches], Batches]]:
        """What Spark sends, and how to turn that into batches of the columns."""
        transfer = Transfer.of(self.frame.schema, columns)
        return transfer.encode(self.selected(transfer.columns)), transfer.decode

    def rdd(self, columns: list[str], function: PerShard) -> RDD:
        frame, decode = self.encoded(columns)
        # Neighbouring partitions are joined whatever their size, and Spark puts the large ones first. With twice as
        # many shards as cores the scheduler evens that out.
        count = self.partitions or 2 * shard_count(self.context, _estimated_size(self.frame), None)
        results = frame.coalesce(count).mapInArrow(partial(_run_on_arrow, decode, function), "result binary")
        rdd = results.rdd.map(lambda row: pickle.loads(row[0]))
        if rdd.getNumPartitions():
            return rdd
        return self.context.parallelize([0], 1).map(lambda shard: function(shard, iter(())))


def _estimated_size(frame: DataFrame) -> int:
    """Spark says 2^63 when it does not know. Coalescing to too many leaves the partitions as they are."""
    return int(str(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))


def _run_on_arrow(decode: Callable[[Batches], Batches], function: PerShard, batches: Batches) -> Batches:
    context = TaskContext.get()
    assert context is not None
    result = function(context.partitionId(), decode(batches))
    deque(batches, maxlen=0)  # a worker that leaves input unread is killed
    yield pa.RecordBatch.from_arrays([pa.array([pickle.dumps(result)])], ["result"])
