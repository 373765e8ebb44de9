"""A seeded hash of each row's values. Folds and the holdout come from it, so partitioning cannot change them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lr_spark.core.matrix import Array
from lr_spark.features.columns import Kind, is_ml_vector, kind_of_type
from lr_spark.features.levels import checksums, dictionary_of
from lr_spark.features.vectors import entries_of
from lr_spark.options import FitOptions


def _mixed(words: Array) -> Array:
    """The finaliser of SplitMix64."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _row_sums(words: Array, lengths: Array) -> Array:
    starts = np.cumsum(lengths) - lengths
    position = (np.arange(len(words)) - np.repeat(starts, lengths)).astype(np.uint64)
    running = np.append(np.uint64(0), np.cumsum(_mixed(words + position), dtype=np.uint64))
    return running[starts + lengths] - running[starts]


def _words(cells: pa.Array) -> Array:
    kind = kind_of_type(cells.type)
    if kind is Kind.NUMBER:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False).view(np.uint64)
    if kind is Kind.VECTOR:
        values, lengths = entries_of(cells)
        words = _row_sums(values.view(np.uint64), lengths)
        if is_ml_vector(cells.type):
            indices, lengths = entries_of(cells.field("indices"))
            words += _row_sums(indices.view(np.uint64), lengths)
        return words
    codes, text = dictionary_of(cells)
    return checksums(text).astype(np.uint64)[codes]


def uniform_hash(columns: Iterable[pa.Array], rows: int, seed: int) -> Array:
    """A number in [0, 1) for each row."""
    state = _mixed(np.full(rows, (seed + 1) % 2**64, np.uint64))
    for cells in columns:
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + _words(cells)
    return (_mixed(state) >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True)
class RowSplit:
    """Rows whose hash is under `holdout` are held out; the rest are dealt into folds."""

    columns: tuple[str, ...]
    seed: int
    holdout: float
    folds: int
    take_held_out: bool = False

    @staticmethod
    def of(options: FitOptions, group: str | None, used: list[str]) -> "RowSplit | None":
        if not (options.cv or options.holdout):
            return None
        return RowSplit(
            (group,) if group else tuple(sorted(used)), options.seed, options.holdout or 0.0, options.cv or 0
        )

    def apply(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Array | None]:
        place = uniform_hash((batch.column(name) for name in self.columns), batch.num_rows, self.seed)
        wanted = (place < self.holdout) == self.take_held_out
        folds = ((place[wanted] - self.holdout) / (1 - self.holdout) * self.folds).astype(np.int8)
        return batch if wanted.all() else batch.filter(pa.array(wanted)), folds if self.folds else None
