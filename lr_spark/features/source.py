"""What training and scoring need from an input, wherever it lives."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

import pyarrow as pa

from lr_spark.core.shards import M, MemoryShards, Shards, merge_all
from lr_spark.features.chunks import Chunk, Chunker
from lr_spark.features.profile import Profile

Batches = Iterator[pa.RecordBatch]
BATCH_BYTES = 16 * 2**20  # large enough to hide Python's cost for each call, small enough for a worker's memory


@dataclass(frozen=True)
class Outline:
    schema: pa.Schema
    cells: Literal["typed", "text", "libsvm"] = "typed"  # in a CSV every cell is text
    head: pa.RecordBatch | None = None  # the first rows, for a first guess at the kinds
    mixed: frozenset[str] = frozenset()  # columns that are text only because some files hold text and others numbers


class Source(Protocol):
    outline: Outline

    def reduce(self, columns: list[str], function: Callable[[Batches], M]) -> M:
        """Read once; call `function` on each shard's batches and merge."""

    def stage(self, chunker: Chunker) -> tuple[Shards, Profile]:
        """Read once and keep the chunks, in place of any kept before."""


def read_chunks(chunker: Chunker, batches: Batches, profile: Profile) -> Iterator[Chunk]:
    return (chunk for batch in batches if (chunk := chunker.read(batch, profile)))


def regrouped(batches: Iterable[pa.RecordBatch]) -> Batches:
    """Join small batches, such as Spark's."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if waiting and batch.schema != waiting[0].schema:
            yield from _joined(waiting)
            waiting, size = [], 0
        waiting.append(batch)
        size += batch.nbytes
        if size > BATCH_BYTES // 2:
            yield from _joined(waiting)
            waiting, size = [], 0
    yield from _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return batches if len(batches) < 2 else pa.Table.from_batches(batches).combine_chunks().to_batches()


@dataclass
class MemorySource:
    """Shards that this process reads. Each is a function from column names to batches."""

    outline: Outline
    shards: list[Callable[[list[str]], Batches]]
    pool: ThreadPoolExecutor | None = None

    @staticmethod
    def of_table(table: pa.Table, shards: int = 1, pool: ThreadPoolExecutor | None = None) -> "MemorySource":
        step = max(1, -(-len(table) // shards))
        pieces = [table.slice(start, step) for start in range(0, max(1, len(table)), step)]
        return MemorySource(Outline(table.schema), [partial(table_batches, piece) for piece in pieces], pool)

    def reduce(self, columns: list[str], function: Callable[[Batches], M]) -> M:
        return merge_all((self.pool.map if self.pool else map)(lambda read: function(read(columns)), self.shards))

    def stage(self, chunker: Chunker) -> tuple[Shards, Profile]:
        def staged(read: Callable[[list[str]], Batches], profile: Profile) -> list[Chunk]:
            return list(read_chunks(chunker, read(chunker.names), profile))

        profiles = [Profile() for _ in self.shards]
        chunks = list((self.pool.map if self.pool else map)(staged, self.shards, profiles))
        return MemoryShards(chunks, self.pool), merge_all(profiles)


def table_batches(table: pa.Table, columns: list[str]) -> Batches:
    table = table.select(columns)
    return regrouped(table.to_batches(max(1, BATCH_BYTES * len(table) // max(1, table.nbytes))))
