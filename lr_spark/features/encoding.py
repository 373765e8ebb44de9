"""Which feature each column, level and vector entry is. Stored with the model."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lr_spark.core.block import Block, ColumnGroup
from lr_spark.core.matrix import Array, Dense, Sparse
from lr_spark.errors import InputError
from lr_spark.features.columns import Column, Kind
from lr_spark.features.fingerprints import Lookup, fingerprints
from lr_spark.features.labels import Classes, with_counts
from lr_spark.features.levels import MISSING_LEVEL, RARE_LEVEL, aliases_of, keys_of
from lr_spark.features.names import listed, shortened
from lr_spark.features.raw_blocks import RawBlock

MAX_VARIANTS = 20_000  # of one column; they lie in the model's footer


@dataclass(frozen=True)
class EncodedColumn(Column):
    """Its features, in order: its value, levels or entries; then (rare) if it pools levels; then (missing).

    A feature's number within its column is its *place*.
    """

    size: int = 1  # the number of its own levels, or of a vector's entries
    mean: float = 0.0
    has_missing: bool = False
    levels: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))  # its own, then the pooled ones
    entries: Array | None = None  # of a long, mostly unused vector: the sorted indices that alone are features
    variants: tuple[str, ...] | None = ()  # of the levels in training, for ONNX to list; None if too many to keep

    @property
    def pools(self) -> bool:
        return len(self.levels) > self.size

    @property
    def full_width(self) -> int:
        """With a vector's unused entries, as users count."""
        return self.size + self.pools + self.has_missing

    @property
    def width(self) -> int:
        return self.full_width if self.entries is None else len(self.entries)

    @property
    def missing_place(self) -> int:
        return self.width - 1 if self.has_missing else -1

    @property
    def level_places(self) -> Array:
        """Of each of `levels`. The pooled ones share the place of (rare)."""
        return np.minimum(np.arange(len(self.levels)), self.size)

    def entry_places(self, indices: Array) -> Array:
        """Of a vector's entries; -1 for one that is no feature."""
        if self.entries is None:
            return np.where(indices < self.size, indices, -1)
        places = np.searchsorted(self.entries, indices)
        return np.where(np.append(self.entries, -1)[places] == indices, places, -1)

    def entry_indices(self, places: Array) -> Array:
        return places if self.entries is None else self.entries[places]

    def table_rows(self) -> tuple[Array, pa.Array]:
        """The place and the level of each row that the model's table has for a column other than a vector."""
        places, levels = (self.level_places, self.levels) if self.kind.has_levels else (np.arange(1), pa.nulls(1))
        if not self.has_missing:
            return places, levels.cast(pa.string())
        return np.append(places, self.missing_place), pa.concat_arrays(
            [levels.cast(pa.string()), pa.array([MISSING_LEVEL])]
        )

    def level_names(self, places: Array) -> pa.Array:
        """Of its features at `places`; null for a scalar's own value."""
        if self.kind.is_vector:
            return pa.array(self.entry_indices(places)).cast(pa.string())
        own = self.levels[: self.size] if self.kind.has_levels else pa.nulls(1, pa.string())
        extra = pa.array([RARE_LEVEL] * self.pools + [MISSING_LEVEL] * self.has_missing, pa.string())
        return pa.concat_arrays([own, extra]).take(places)

    def feature_names(self, places: Array) -> pa.Array:
        levels = self.level_names(places)
        plain = pc.binary_join_element_wise(self.name + "=", levels, "").fill_null(self.name)
        if self.kind is Kind.HASHED or self.kind.is_vector:
            return pc.if_else(places < self.size, pc.binary_join_element_wise(self.name + "[", levels, "]", ""), plain)
        return plain


@dataclass(frozen=True)
class Encoding:
    columns: tuple[EncodedColumn, ...]
    classes: Classes
    case_sensitive: bool
    hash_bits: int
    _lookups: dict[str, Lookup] = field(default_factory=dict, compare=False, repr=False)  # filled when first needed

    @cached_property
    def starts(self) -> dict[str, int]:
        edges = np.cumsum([0, *(column.width for column in self.columns)]).tolist()
        return {column.name: start for column, start in zip(self.columns, edges, strict=False)}

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def full_width(self) -> int:
        return sum(column.full_width for column in self.columns)

    @cached_property
    def by_name(self) -> dict[str, EncodedColumn]:
        return {column.name: column for column in self.columns}

    def span(self, column: EncodedColumn) -> slice:
        return slice(self.starts[column.name], self.starts[column.name] + column.width)

    def column_numbers(self) -> Array:
        """Of each feature."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    def feature_name(self, feature: int) -> str:
        """Shortened, for messages and reports."""
        column = self.columns[int(np.searchsorted(list(self.starts.values()), feature, "right")) - 1]
        name = column.feature_names(np.array([feature - self.starts[column.name]]))[0].as_py()
        return column.name + shortened(name.removeprefix(column.name))

    def level_keys(self, column: EncodedColumn) -> tuple[pa.Array, Array]:
        """Every key that matches one of the column's levels, each once, and its place."""
        keys, places = keys_of(column.levels, self.case_sensitive), column.level_places
        aliases, numbers = aliases_of(keys, column.notation)
        new = pc.invert(pc.is_in(aliases, keys)) if len(aliases) else pa.array([], pa.bool_())
        numbers = numbers[new.to_numpy(zero_copy_only=False)]
        return pa.concat_arrays([keys, aliases.filter(new)]), np.append(places, places[numbers])

    def _lookup(self, column: EncodedColumn) -> Lookup:
        if column.name not in self._lookups:
            keys, places = self.level_keys(column)
            self._lookups[column.name] = Lookup().extended(fingerprints(keys), places)
        return self._lookups[column.name]

    def places_of(self, column: EncodedColumn, levels: pa.Array) -> Array:
        """Each level's place, or -1 if training never saw it. Null is missing."""
        found = self._lookup(column).find(fingerprints(keys_of(levels, self.case_sensitive)))
        return np.where(levels.is_null().to_numpy(zero_copy_only=False), column.missing_place, found)

    def for_tasks(self) -> "Encoding":
        """A copy that binds raw blocks alike, without the text of the levels, which may take a hundred megabytes."""
        lookups = {column.name: self._lookup(column) for column in self.columns if column.kind.has_levels}
        columns = tuple(replace(column, levels=pa.nulls(len(column.levels)), variants=None) for column in self.columns)
        return replace(self, columns=columns, _lookups=lookups)

    def bind(self, read: tuple[Column, ...], anchor: Array | None, raw: RawBlock) -> Block:
        """The block of a raw block whose columns were `read`. It holds each feature less its anchor."""
        groups = [
            *self._scalar_groups([self.by_name[column.name] for column in read if column.kind.is_scalar], raw),
            *self._level_groups([column for column in read if column.kind.has_levels], raw),
            *self._vector_groups([self.by_name[column.name] for column in read if column.kind.is_vector], raw),
        ]
        if anchor is not None:
            groups = [
                p if p.shift is None else ColumnGroup(p.matrix, p.features, p.shift - anchor[p.features])
                for p in groups
            ]
        groups = [group for group in groups if group.matrix.entries]
        return Block(raw.rows, tuple(groups), self._labels(raw), raw.weights, raw.offsets, raw.folds)

    def _scalar_groups(self, columns: list[EncodedColumn], raw: RawBlock) -> list[ColumnGroup]:
        features = np.array([self.starts[column.name] for column in columns], np.intp)
        if not raw.gaps:
            return [ColumnGroup(raw.scalars, features, raw.shift)]
        values, shift = raw.scalars.values.copy(), raw.shift.copy()
        for index, rows in raw.gaps.items():
            if len(rows) == raw.rows:
                shift[index] = columns[index].mean
            values[index, rows] = columns[index].mean - shift[index]
        groups = [ColumnGroup(Dense(values), features, shift)]
        if flagged := {index: rows for index, rows in raw.gaps.items() if columns[index].has_missing}:
            rows, edges = np.concatenate(list(flagged.values())), np.cumsum([0, *map(len, flagged.values())])
            flags = sparse.csc_array((np.ones(len(rows)), rows, edges), (raw.rows, len(flagged))).tocsr()
            matrix = Sparse(flags.indptr.astype(np.int32), flags.indices.astype(np.int32), None, len(flagged))
            groups.append(ColumnGroup(matrix, features[list(flagged)] + 1))
        return groups

    def _level_groups(self, columns: list[Column], raw: RawBlock) -> list[ColumnGroup]:
        features = []
        for column, levels in zip(columns, raw.levels, strict=True):
            if column.name in self.by_name:
                places = self.places_of(self.by_name[column.name], levels)
                features.append(np.where(places < 0, -1, places + self.starts[column.name]))
            else:
                features.append(np.full(len(levels), -1))
        return [_known(ColumnGroup(raw.codes, np.concatenate(features)))] if raw.codes.entries else []

    def _vector_groups(self, columns: list[EncodedColumn], raw: RawBlock) -> list[ColumnGroup]:
        groups = []
        for column, vectors in zip(columns, raw.vectors, strict=True):
            if vectors.size != column.size and column.kind is not Kind.LIBSVM:
                raise InputError(
                    f"Column {column.name!r} has vectors of size {vectors.size}, but the model was trained on size "
                    f"{column.size}. Build them as for training."
                )
            places = column.entry_places(vectors.indices)
            features = np.where(places < 0, -1, places + self.starts[column.name])
            groups.append(_known(ColumnGroup(vectors.matrix, features.astype(np.intp), vectors.shift)))
        return groups

    def _labels(self, raw: RawBlock) -> Array | None:
        if raw.label_codes is None:
            return None
        indices = [None if value is None else self.classes.index(value) for value in raw.label_values]
        labels = np.array([-1 if index is None else index for index in indices], np.int16)[raw.label_codes]
        if labels.min() < 0:
            unknown = Counter(str(raw.label_values[code]) for code in raw.label_codes[labels < 0])
            raise InputError(
                f"The label has values that the model does not know: {with_counts(unknown)}. "
                f"Its classes are {listed(self.classes.names, 20)}; spell the labels as in training."
            )
        return labels


def _known(group: ColumnGroup) -> ColumnGroup:
    """Without the columns that are no feature: they contribute 0."""
    known = np.flatnonzero(group.features >= 0)
    if len(known) == len(group.features):
        return group
    if isinstance(group.matrix, Dense):
        matrix: Dense | Sparse = Dense(group.matrix.values[known])
    else:
        kept = group.matrix.csr()[:, known]
        matrix = Sparse(kept.indptr, kept.indices, None if group.matrix.values is None else kept.data, len(known))
    return ColumnGroup(matrix, group.features[known], None if group.shift is None else group.shift[known])
