"""XᵀDX over chosen features, summed over blocks."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lr_spark.core.block import Block, Part
from lr_spark.core.matrix import Array, Dense

# A sparse product costs about this many times as much as BLAS for each multiplication that it does.
SPARSE_SLOWNESS = 150
SLAB_ENTRIES = 2**21


@dataclass(frozen=True)
class Slab:
    """Some rows of the chosen features and the intercept."""

    dense: Array  # columns × rows
    places: Array  # of those columns among the chosen; the intercept is the last
    scattered: sparse.csr_array  # rows × chosen

    @staticmethod
    def of(block: Block, place_of: Array) -> "Slab":
        """`place_of` has each feature's place, or -1, and ends with the intercept's."""
        columns, places, size = [], [], place_of[-1] + 1
        scattered = sparse.csr_array((block.rows, size))
        for part in block.parts:
            place = place_of.take(part.features)
            chosen = np.flatnonzero(place >= 0)
            if isinstance(part.matrix, Dense):
                values = part.matrix.values if len(chosen) == len(place) else part.matrix.values[chosen]
                columns.append(values if part.shift is None else values + part.shift[chosen, None])
                places.append(place[chosen])
            elif len(chosen):
                scattered = scattered + _placed(part, chosen, place[chosen], size)
        dense = np.concatenate([*columns, np.ones((1, block.rows))])
        return Slab(dense, np.concatenate([*places, place_of[-1:]]), scattered)

    @staticmethod
    def stacked(slabs: list["Slab"]) -> "Slab":
        if len(slabs) == 1:
            return slabs[0]
        scattered = sparse.csr_array(sparse.vstack([slab.scattered for slab in slabs]))
        return Slab(np.concatenate([slab.dense for slab in slabs], axis=1), slabs[0].places, scattered)

    def in_fastest_storage(self) -> "Slab":
        rows, size = self.scattered.shape
        if SPARSE_SLOWNESS * (self.scattered.nnz / rows) ** 2 <= size**2:
            return self
        filled = self.scattered.toarray().T
        filled[self.places] += self.dense
        return Slab(filled, np.arange(size), sparse.csr_array((rows, size)))

    def weighted(self, weights: Array) -> Array:
        if weights.min() >= 0:
            scaled = self.dense * np.sqrt(weights)
            square = scaled @ scaled.T  # one operand twice: BLAS does half the work
        else:
            square = (self.dense * weights) @ self.dense.T
        size = self.scattered.shape[1]
        if not self.scattered.nnz and np.array_equal(self.places, np.arange(size)):
            return square
        weighted = self.scattered.copy()
        weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
        total, cross = (weighted.T.tocsr() @ self.scattered).toarray(), weighted.T @ self.dense.T
        total[np.ix_(self.places, self.places)] += square
        total[:, self.places] += cross
        total[self.places] += cross.T
        return total


def _placed(part: Part, chosen: Array, places: Array, size: int) -> sparse.csr_array:
    assert not isinstance(part.matrix, Dense)
    own = part.matrix.csr()[:, chosen]
    values = own.data if part.shift is None else own.data + part.shift[chosen][own.indices]
    return sparse.csr_array((values, places.astype(own.indices.dtype)[own.indices], own.indptr), (own.shape[0], size))


class GramSum:
    """A matrix of K × K blocks XᵀDX over `features` (sorted) and the intercept, shaped (K, size, K, size).

    With one class D = first · second. With several, block (k, l) has D = -first[k] · second[l] off the diagonal, and
    the diagonal makes each row of blocks sum to zero, as it does for softmax's Hessian and for its squared scores.
    """

    def __init__(self, features: Array, classes: int, width: int) -> None:
        self._place_of = np.full(width, -1, np.int32)  # the intercept is the last of the width
        self._place_of[np.append(features, -1)] = np.arange(len(features) + 1)
        self._total = np.zeros((classes, len(features) + 1) * 2)
        self._slabs: list[Slab] = []
        self._factors: list[Array] = []

    def add(self, block: Block, first: Array, second: Array) -> None:
        size = self._total.shape[1]
        step = max(size, SLAB_ENTRIES // min(size, block.entries // block.rows * 12))
        for rows in (slice(start, start + step) for start in range(0, block.rows, step)):
            slab = Slab.of(block if block.rows <= step else block.take(rows), self._place_of)
            self._enqueue(slab, np.stack([first[:, rows], second[:, rows]]))

    def _enqueue(self, slab: Slab, factors: Array) -> None:
        """Each product also costs a sweep of the total, so rows wait until they are as large as that."""
        if self._slabs and not np.array_equal(slab.places, self._slabs[0].places):
            self.total()
        self._slabs.append(slab)
        self._factors.append(factors)
        if sum(each.dense.size + 4 * each.scattered.nnz for each in self._slabs) >= self._total.size:
            self.total()

    def total(self) -> Array:
        if self._slabs:
            slab, (first, second) = Slab.stacked(self._slabs), np.concatenate(self._factors, axis=2)
            self._slabs, self._factors = [], []
            self._add_products(slab.in_fastest_storage(), first, second)
        return self._total

    def _add_products(self, slab: Slab, first: Array, second: Array) -> None:
        total = self._total
        if len(first) == 1:
            total[0, :, 0] += slab.weighted(first[0] * second[0])
        for one, other in zip(*np.triu_indices(len(first), 1), strict=True):
            pair = slab.weighted(first[one] * second[other])
            total[one, :, other] -= pair
            total[other, :, one] -= pair
            total[one, :, one] += pair
            total[other, :, other] += pair
