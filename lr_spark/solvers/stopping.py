"""Measures of the distance to the minimum, and the test for data that has none."""

from dataclasses import dataclass, replace

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Objective, Point
from lr_spark.solvers.budget import is_narrow
from lr_spark.solvers.hessians import TINY_CURVATURE, HeadAndDiagonal
from lr_spark.solvers.quadratic import propose
from lr_spark.solvers.solution import Gap

# Without a whole Hessian, no direction is taken to be flatter than the diagonal divided by this. Under pure L1
# collinear features are seldom non-zero together, so less is needed.
FLATTEST, FLATTEST_UNDER_L1 = 1e4, 1e2
UNKNOWN = Gap(np.inf, "none")


def newton_decrement(objective: Objective, point: Point) -> Gap:
    """gᵀH⁻¹g, twice the gap near the minimum, with a Hessian that is at most the true one."""
    curvature, penalty = point.curvature, objective.penalty
    if curvature is None or len(curvature.head) < len(point.u):
        return UNKNOWN
    at_most = replace(curvature, dense=curvature.dense * curvature.share, diagonal=None, share=1.0)
    proposal = propose(point.u, objective.gradient(point), HeadAndDiagonal.of(at_most, penalty.l2), penalty)
    return Gap(relative(objective, point, 2 * proposal.gain), "Newton decrement")


@dataclass(frozen=True)
class Floor:
    """The least curvature m of each coordinate. Σ g²/(2m) is the duality gap if m is the L2 term's."""

    curvature: Array | None
    method: str

    @staticmethod
    def below(objective: Objective, diagonal: Array) -> "Floor":
        """`diagonal` is that of the loss's Hessian."""
        penalty, space = objective.penalty, objective.space
        diagonal = diagonal.clip(TINY_CURVATURE)
        if not is_narrow(space):
            flattest = FLATTEST_UNDER_L1 if penalty.l1.any() and not penalty.l2.any() else FLATTEST
            return Floor(np.maximum(penalty.l2, diagonal / flattest), "KKT residual")
        if (penalty.l2 == 0)[~space.is_intercept].any():
            return Floor(None, UNKNOWN.method)
        return Floor(np.where(space.is_intercept, diagonal / FLATTEST, penalty.l2), "duality gap")

    def gap(self, objective: Objective, point: Point) -> Gap:
        if self.curvature is None:
            return UNKNOWN
        gain = objective.penalty.proximal_gain(point.u, objective.gradient(point), self.curvature)
        return Gap(relative(objective, point, gain), self.method)


def relative(objective: Objective, point: Point, gap: float) -> float:
    return abs(gap) / max(objective.value(point), 1e-300)


def may_escape(objective: Objective) -> bool:
    """Whether some feature's coefficient can grow at no cost, so that separated data has no optimum."""
    return bool((objective.penalty.absent & ~objective.space.is_intercept).any())


def escape_part(objective: Objective, direction: Array) -> Array:
    """The part of a direction that no penalty or bound resists."""
    penalty = objective.penalty
    return direction * (penalty.absent & np.isinf(np.where(direction > 0, penalty.upper, penalty.lower)))


def separates(point: Point) -> bool:
    """The direction tested at this point moves some rows towards their class, and none away from it."""
    return point.most_gained > 0.1 and point.most_lost <= 1e-9 * point.most_gained


def settled(point: Point) -> bool:
    """Under separation each Newton step moves some row by about 1, however little it gains."""
    return max(point.most_gained, point.most_lost) < 0.1
