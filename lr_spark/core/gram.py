"""XᵀDX over chosen features of a block."""

import numpy as np
from scipy import sparse

from lr_spark.core.block import Block, Part
from lr_spark.core.matrix import Array, Dense

# A sparse product costs about this many times as much as BLAS for each multiplication that it does.
SPARSE_SLOWNESS = 150
SLAB_ENTRIES = 2**21


class Gram:
    """The block's columns for `features` (sorted), then the intercept, ready for products with any row weights."""

    def __init__(self, block: Block, features: Array) -> None:
        self.size = len(features) + 1
        position = np.full(max(part.features.max(initial=0) for part in block.parts) + 1 if block.parts else 0, -1)
        inside = features[features < len(position)]
        position[inside] = np.arange(len(inside))
        columns, places, scattered = [], [], []
        for part in block.parts:
            place = position[part.features]
            chosen = np.flatnonzero(place >= 0)
            if isinstance(part.matrix, Dense):
                values = part.matrix.values if len(chosen) == len(place) else part.matrix.values[chosen]
                columns.append(values if part.shift is None else values + part.shift[chosen, None])
                places.append(place[chosen])
            elif len(chosen):
                scattered.append(_placed(part, chosen, place[chosen], self.size))
        self.sparse = sum(scattered[1:], scattered[0]) if scattered else None
        self.dense = np.concatenate([*columns, np.ones((1, block.rows))])
        self.places = np.concatenate([*places, [self.size - 1]])
        if self.sparse is not None and SPARSE_SLOWNESS * (self.sparse.nnz / block.rows) ** 2 > self.size**2:
            filled = self.sparse.toarray().T
            filled[self.places] += self.dense
            self.dense, self.places, self.sparse = filled, np.arange(self.size), None

    def weighted(self, weights: Array) -> Array:
        if weights.min() >= 0:
            scaled = self.dense * np.sqrt(weights)
            square = scaled @ scaled.T  # one operand twice: BLAS does half the work
        else:
            square = (self.dense * weights) @ self.dense.T
        if self.sparse is None and (np.diff(self.places) == 1).all() and len(self.places) == self.size:
            return square
        total = np.zeros((self.size, self.size))
        total[np.ix_(self.places, self.places)] = square
        if self.sparse is not None:
            weighted = self.sparse.copy()
            weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
            cross = weighted.T @ self.dense.T
            total[:, self.places] += cross
            total[self.places] += cross.T
            total += (weighted.T.tocsr() @ self.sparse).toarray()
        return total


def _placed(part: Part, chosen: Array, places: Array, size: int) -> sparse.csr_array:
    assert not isinstance(part.matrix, Dense)
    own = part.matrix.csr()[:, chosen]
    values = own.data if part.shift is None else own.data + part.shift[chosen][own.indices]
    return sparse.csr_array((values, places.astype(own.indices.dtype)[own.indices], own.indptr), (own.shape[0], size))


def add_gram(block: Block, features: Array, first: Array, second: Array | None, total: Array) -> None:
    """Add a matrix of K × K blocks XᵀDX to `total`, whose shape is (K, size, K, size).

    With one class D is `first`. With several, block (k, l) has D = first[k] · second[l] off the diagonal, and the
    diagonal makes each row of blocks sum to zero, as it does for softmax's Hessian and for its squared scores.
    """
    step = max(4096, SLAB_ENTRIES // max(1, min(len(features), block.entries // block.rows * 12)))
    for start in range(0, block.rows, step):
        rows = slice(start, start + step)
        gram = Gram(block if block.rows <= step else block.take(rows), features)
        if second is None:
            total[0, :, 0] += gram.weighted(first[0, rows])
            continue
        for one, other in zip(*np.triu_indices(len(first), 1), strict=True):
            pair = gram.weighted(-first[one, rows] * second[other, rows])
            total[one, :, other] -= pair
            total[other, :, one] -= pair
            total[one, :, one] += pair
            total[other, :, other] += pair
