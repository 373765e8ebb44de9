"""How much curvature a pass can afford, from the shape of the data."""

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Curvature, Objective, Passes, Point, Want
from lr_spark.core.slab import SPARSE_SLOWNESS
from lr_spark.core.space import Space
from lr_spark.solvers.hessians import HeadAndDiagonal

DENSE_LIMIT = 2500  # coordinates in a dense Hessian: 50 MB for each task to send
WIDE_HEAD = 1000  # coordinates in the dense corner of a wider one
GRAM_LIMIT = 3000  # features in a matrix that is measured once and serves all classes
MOST_CLASSES = 40  # a softmax Hessian takes a product for each pair of classes
# Multiplications that BLAS does in the time that a gradient pass spends on one stored entry, and on starting a job.
WORK_PER_ENTRY, WORK_PER_JOB = 6, 1e9


def is_narrow(space: Space) -> bool:
    """Whether the whole Hessian fits."""
    return space.size <= DENSE_LIMIT and space.classes <= MOST_CLASSES


def gram_fits(features: int) -> bool:
    return features <= GRAM_LIMIT


def hessian_work(space: Space, features: int) -> float:
    """Multiplications for each row."""
    per_row = min(space.entries / space.rows, features + 1)
    pairs = max(1, space.classes * (space.classes - 1) / 2)
    return pairs * (min((features + 1) ** 2, SPARSE_SLOWNESS * per_row**2) / 2 + 100 * per_row)


def sample_stride(space: Space, features: int) -> int:
    """Sample enough rows for a useful Hessian, and more while that costs less than the pass itself."""
    affordable = (WORK_PER_ENTRY * space.entries + WORK_PER_JOB) / hessian_work(space, features)
    return max(1, int(space.rows / max(affordable, 8 * features * space.classes)))


def newton_is_cheap(space: Space) -> bool:
    if not is_narrow(space):
        return False
    features = space.size // space.classes
    rows = space.rows / sample_stride(space, features)
    small = rows * hessian_work(space, features) + space.size**3 / 3 < 3 * WORK_PER_JOB
    return space.size <= 600 and (small or rows > 200 * space.size)


def working_set(objective: Objective, point: Point) -> Array:
    penalty = objective.penalty
    return np.flatnonzero(~penalty.held(point.u, penalty.steepest_slope(point.u, objective.gradient(point))))


def preconditioner(objective: Objective, point: Point | None) -> Want:
    """A sampled Hessian over all coordinates if they are few; else over the densest that may move, and a diagonal."""
    space = objective.space
    head = np.arange(space.size)
    if not is_narrow(space):
        if point is not None and not objective.penalty.smooth:
            head = working_set(objective, point)
        if space.classes > MOST_CLASSES:
            head = head[:0]
        elif len(head) > WIDE_HEAD:
            head = np.sort(head[np.argpartition(-space.fill[space.feature[head]], WIDE_HEAD)[:WIDE_HEAD]])
    stride = sample_stride(space, len(space.features_of(head)))
    return Want(head, stride, diagonal=len(head) < space.size)


def wide_hessian(objective: Objective, curvature: Curvature) -> HeadAndDiagonal:
    """The preconditioner of a wide model. Under L1 its dense corner is damped.

    Collinear columns, such as a city and its zip codes, make the corner singular while L1 still slopes along them.
    An undamped step there is enormous, and ends at the first kink with next to no gain.
    """
    hessian = HeadAndDiagonal.of(curvature, objective.penalty.l2)
    return hessian.damped() if objective.penalty.l1.any() else hessian


def with_curvature(objective: Objective, start: Array | Point) -> Passes[Point]:
    """One pass, unless the start already has its preconditioner."""
    if not isinstance(start, Point):
        return (yield from objective.evaluate(start, preconditioner(objective, None)))
    if start.curvature is None:
        return (yield from objective.evaluate(start.u, preconditioner(objective, start)))
    return start
