"""Shards staged on the executors. Spark caches a handle for each, which brings every pass to its files.

The files are only a cache. A task that does not find them says so, and its shard is read again and checked.
"""

import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from py4j.protocol import Py4JError
from pyspark import RDD, SparkContext

from lr_spark.core.shards import M
from lr_spark.errors import SourceChanged
from lr_spark.progress import log
from lr_spark.spark import tasks
from lr_spark.spark.startup import has_one_executor
from lr_spark.spark.tasks import Handle, Outcome, Parcel

INLINE_BYTES = 2**19
GATHERED_BYTES = 2**27  # the most that the driver, or one task of a tree, receives at once


@contextmanager
def parcel_of(context: SparkContext, function: Any) -> Iterator[Parcel]:
    """Spark would broadcast a large closure by itself, but never free it."""
    data = pickle.dumps(function, 5)
    if len(data) <= INLINE_BYTES:
        yield Parcel(data)
        return
    broadcast = context.broadcast(data)
    try:
        yield Parcel(broadcast)
    finally:
        broadcast.destroy()


def gather(results: RDD, shards: int, result_bytes: int) -> Outcome:
    """Merge (shard, pickled outcome) pairs, through a tree if they would crowd the driver."""
    fan = max(2, GATHERED_BYTES // max(1, result_bytes))
    while shards > fan:
        shards = -(-shards // fan)
        keyed = results.map(lambda item, fan=fan: (item[0] // fan, item))  # type: ignore[misc]
        results = keyed.partitionBy(shards, int).mapPartitions(tasks.merge_group)
    return tasks.merged(results.collect())


class StagedFiles:
    """One reading of a source. `stage` gives, for a run's id, an RDD that stages each shard and yields its handle."""

    def __init__(self, stage: Callable[[str], RDD]) -> None:
        self.run = uuid.uuid4().hex
        self.restaged = stage(self.run)
        self.context, self.shards = self.restaged.context, self.restaged.getNumPartitions()
        self.handles = self._cached_handles()
        self.checksums: dict[int, int] = {}
        self.misses: Counter[int] = Counter()  # in a row
        self.resources = ExitStack()

    def _cached_handles(self) -> RDD:
        return self.restaged.mapPartitions(list).setName("lr_spark handles").cache()

    def reduce(self, load: Callable[[Handle], Iterator[Any]], function: Callable[..., M], result_bytes: int) -> M:
        with parcel_of(self.context, function) as parcel:
            task = partial(tasks.run_on_handles, load, parcel, self.checksums)
            outcome = gather(self.handles.mapPartitions(task), self.shards, result_bytes)
            outcome.result()
            missed, outcome.missed = sorted(outcome.missed), []
            self.misses = Counter({shard: self.misses[shard] + 1 for shard in missed})
            if missed:
                log.info("Reading %d of %d partitions again: their blocks were not at hand", len(missed), self.shards)
            step = max(2, GATHERED_BYTES // max(1, result_bytes))
            for start in range(0, len(missed), step):
                again = self.context.runJob(self.restaged, task, missed[start : start + step])
                outcome = outcome.merge(tasks.merged(again))
        value = outcome.result()
        if outcome.missed:
            raise SourceChanged(
                "The input gave different rows when part of it was read again. "
                "Train on data that does not change during the run."
            )
        self.checksums = outcome.checksums
        if max(self.misses.values(), default=0) >= 2:
            # Spark keeps sending tasks to where the handles are, and the files are elsewhere.
            self.handles.unpersist()
            self.handles = self._cached_handles()
        return value

    def close(self) -> None:
        """Spark deals a round of tasks to each executor in turn; one that gets none cleans up when it ends."""
        with suppress(Py4JError, AttributeError), self.resources:
            self.handles.unpersist()
            count = 1 if has_one_executor(self.context) else self.context.defaultParallelism
            self.context.parallelize(range(count), count).mapPartitions(partial(tasks.delete_run, self.run)).collect()


@dataclass(frozen=True)
class StagedShards:
    staging: StagedFiles
    load: Callable[[Handle], Iterator[Any]] = tasks.load_raw_blocks

    def reduce(self, function: Callable[[Iterable[Any]], M], result_bytes: int = 0) -> M:
        return self.staging.reduce(self.load, function, result_bytes)

    def map(self, function: Callable[[Any], Any]) -> "StagedShards":
        parcel = self.staging.resources.enter_context(parcel_of(self.staging.context, function))
        return StagedShards(self.staging, partial(tasks.load_mapped, self.load, uuid.uuid4().hex, parcel))
