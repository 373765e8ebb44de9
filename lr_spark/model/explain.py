"""Each row's largest contributions to its log-odds."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from scipy import sparse

from lr_spark.core.block import Block, ColumnGroup
from lr_spark.core.matrix import Array, Dense
from lr_spark.model.fitted import FittedModel
from lr_spark.terms.term import Term

CONTRIBUTION = pa.struct({"column": pa.string(), "contribution": pa.float64()})


class Explainer:
    """A number counts from its training mean, a level in full, and each word, tag or entry by itself."""

    def __init__(self, model: FittedModel, itemised: Mapping[str, Term]) -> None:
        """`itemised` are the terms that explain each feature, with the names that a task's model lacks."""
        self.model, self.itemised, encoding = model, itemised, model.encoding
        self.term = encoding.term_numbers()
        self.shown_with = np.arange(encoding.width)  # for each feature, the first of those that it is added up with
        self.origin = np.zeros(encoding.width)
        for term in encoding.terms:
            self.origin[encoding.span(term)] = term.origins
            if not term.explains_each_feature:
                self.shown_with[encoding.span(term)] = encoding.starts[term.name]
        # A row that lacks such a feature, as it lacks a curve's other bins, is still some way from its origin.
        self.sparse_origins = np.setdiff1d(np.flatnonzero(self.origin), encoding.features(lambda t: t.dense_places))

    def largest(self, block: Block, predicted: Array, count: int) -> pa.ListArray:
        parts = self._contributions(block, predicted * (not self.model.binary))
        lengths = np.diff(parts.indptr)
        chosen = np.zeros((block.rows, min(count, int(lengths.max()))), np.intp)
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            entries = parts.indptr[rows, None] + np.arange(length)
            order = np.argsort(-np.abs(parts.data[entries]), axis=1)[:, :count]
            chosen[rows, : order.shape[1]] = np.take_along_axis(entries, order, axis=1)
        kept = np.minimum(lengths, count)
        entries = chosen[np.arange(chosen.shape[1]) < kept[:, None]]
        distinct, inverse = np.unique(parts.indices[entries], return_inverse=True)
        names = self._names(distinct).take(inverse)
        items = pa.StructArray.from_arrays([names, pa.array(parts.data[entries])], fields=list(CONTRIBUTION))
        return pa.ListArray.from_arrays(np.append(0, np.cumsum(kept)).astype(np.int32), items)

    def _contributions(self, block: Block, classes: Array) -> sparse.csr_array:
        total = sparse.csr_array((block.rows, len(self.term)))
        absent = ColumnGroup(Dense(np.zeros((len(self.sparse_origins), block.rows))), self.sparse_origins)
        for group in (*block.groups, absent):
            shift = np.zeros(len(group.features)) if group.shift is None else group.shift
            if isinstance(group.matrix, Dense):
                shift = shift - self.origin[group.features]
                width, values = group.matrix.width, group.matrix.values.T.ravel()
                indptr, local = np.arange(block.rows + 1) * width, np.tile(np.arange(width), block.rows)
            else:
                indptr, local, values = group.matrix.indptr.copy(), group.matrix.indices, group.matrix.csr().data
            values = values + shift[local]
            features = group.features[local]
            values *= self.model.coefficients[np.repeat(classes, np.diff(indptr)), features]
            total = total + sparse.csr_array((values, self.shown_with[features], indptr), total.shape)
        return total

    def _names(self, features: Array) -> pa.Array:
        """`features` are sorted."""
        encoding, names = self.model.encoding, [pa.array([], pa.string())]
        terms, (numbers, firsts) = encoding.terms, np.unique(self.term[features], return_index=True)
        for number, own in zip(numbers, np.split(features, firsts[1:]), strict=False):
            name = terms[number].name
            term = self.itemised.get(name)
            names.append(pa.array([name]) if term is None else term.feature_names(own - encoding.starts[name]))
        return pa.concat_arrays(names)
