"""Mergeable counts of a column's values, in bounded memory and independent of partitioning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lr_spark.features.levels import checksums, keys_of
from lr_spark.features.shapes import matches

MAX_LEVELS = 2**21


@dataclass
class Vocabulary:
    """Past MAX_LEVELS only values whose checksum divides by `thinning` are kept: enough to count them."""

    pieces: list[pa.Table]  # value, rows; the first has no repeats
    thinning: int = 1

    def merge(self, other: "Vocabulary") -> "Vocabulary":
        merged = Vocabulary(self.pieces + other.pieces, max(self.thinning, other.thinning))
        if sum(map(len, merged.pieces[1:])) > max(len(merged.pieces[0]), 500_000):
            merged.counts()
        return merged

    def __getstate__(self) -> dict[str, Any]:
        self.counts()
        return vars(self)

    def counts(self) -> pa.Table:
        grouped = pa.concat_tables(self.pieces).group_by("value", use_threads=False).aggregate([("rows", "sum")])
        table = pa.table({"value": grouped["value"], "rows": grouped["rows_sum"]})
        if self.thinning > 1 or len(table) > MAX_LEVELS:
            sums = checksums(table["value"].combine_chunks())
            self.thinning = max(self.thinning, 8)
            while np.count_nonzero(sums % self.thinning == 0) > MAX_LEVELS:
                self.thinning *= 8
            table = table.filter(sums % self.thinning == 0)
        self.pieces = [table]
        return table


@dataclass(frozen=True)
class Levels:
    """A vocabulary's levels in sorted order, each in its commonest spelling."""

    names: pa.Array
    rows: np.ndarray
    missing_rows: int
    merged_spellings: int

    @staticmethod
    def of(counts: pa.Table, case_sensitive: bool) -> "Levels":
        present = counts.filter(counts["value"].is_valid())
        names, rows = present["value"].combine_chunks(), present["rows"].to_numpy()
        keys = keys_of(names, case_sensitive)
        columns = {"key": keys, "rarity": -rows, "name": names}
        if len(keys) and matches(keys[:1], r"-?[\d.]+").all() and matches(keys, r"-?\d+(\.\d+)?").all():
            columns = {"number": keys.cast(pa.float64()), **columns}
        order = pc.sort_indices(pa.table(columns), [(name, "ascending") for name in columns]).to_numpy()
        keys = keys.take(order)
        repeated = np.append(False, pc.equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False))[: len(keys)]
        firsts = np.flatnonzero(~repeated)
        totals = np.add.reduceat(rows[order], firsts) if len(firsts) else rows
        missing = (pc.sum(counts["rows"]).as_py() or 0) - int(rows.sum())
        return Levels(names.take(order[firsts]), totals, missing, len(keys) - len(firsts))
