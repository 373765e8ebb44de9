"""Each row's largest contributions to its log-odds."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from lr_spark.core.block import Block
from lr_spark.core.matrix import Array, Dense
from lr_spark.model.fitted import FittedModel

TERM = pa.struct({"column": pa.string(), "contribution": pa.float64()})


class Explainer:
    """A number counts from its training mean, a level in full, and each entry of a vector by itself."""

    def __init__(self, model: FittedModel) -> None:
        self.model, encoding = model, model.encoding
        self.term, self.mean = np.arange(encoding.width), np.zeros(encoding.width)
        self.column = encoding.column_numbers()
        for column in encoding.columns:
            if not column.kind.is_vector:
                self.term[encoding.span(column)] = encoding.starts[column.name]
            if column.kind.is_scalar:
                self.mean[encoding.starts[column.name]] = column.mean

    def largest(self, block: Block, predicted: Array, count: int) -> pa.ListArray:
        terms = self._contributions(block, predicted * (not self.model.binary))
        lengths = np.diff(terms.indptr)
        chosen = np.zeros((block.rows, min(count, int(lengths.max()))), np.intp)
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            entries = terms.indptr[rows, None] + np.arange(length)
            order = np.argsort(-np.abs(terms.data[entries]), axis=1)[:, :count]
            chosen[rows, : order.shape[1]] = np.take_along_axis(entries, order, axis=1)
        kept = np.minimum(lengths, count)
        entries = chosen[np.arange(chosen.shape[1]) < kept[:, None]]
        distinct, inverse = np.unique(terms.indices[entries], return_inverse=True)
        names = pa.array([self._name(term) for term in distinct], pa.string()).take(inverse)
        items = pa.StructArray.from_arrays([names, pa.array(terms.data[entries])], fields=list(TERM))
        return pa.ListArray.from_arrays(np.append(0, np.cumsum(kept)).astype(np.int32), items)

    def _contributions(self, block: Block, classes: Array) -> sparse.csr_array:
        total = sparse.csr_array((block.rows, len(self.term)))
        for group in block.groups:
            if isinstance(group.matrix, Dense):
                width, values = group.matrix.width, group.matrix.values.T.ravel()
                indptr, local = np.arange(block.rows + 1) * width, np.tile(np.arange(width), block.rows)
            else:
                indptr, local, values = group.matrix.indptr.copy(), group.matrix.indices, group.matrix.csr().data
            values = values + ((0 if group.shift is None else group.shift) - self.mean[group.features])[local]
            features = group.features[local]
            values *= self.model.coefficients[np.repeat(classes, np.diff(indptr)), features]
            total = total + sparse.csr_array((values, self.term[features], indptr), total.shape)
        return total

    def _name(self, term: int) -> str:
        column = self.model.encoding.columns[self.column[term]]
        if not column.kind.is_vector:
            return column.name
        return f"{column.name}[{column.entry_indices(np.array(term - self.model.encoding.starts[column.name]))}]"
