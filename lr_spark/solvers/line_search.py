"""Backtracking along a proposed step. The full step nearly always holds, so an iteration is one pass."""

import numpy as np

from lr_spark.core.objective import Objective, Passes, Point, Request
from lr_spark.solvers.quadratic import Proposal

ROUNDING = 4e-15  # relative noise of a summed loss
LONGEST_STEP = 50.0  # in log-odds for each standard deviation; only a Hessian that has collapsed proposes more


def search(objective: Objective, start: Point, proposal: Proposal, request: Request) -> Passes[Point | None]:
    """The first point with a sufficient decrease (Armijo), or None if there is none."""
    value, step = objective.value(start), proposal.proposed - start.u
    if not proposal.slope < 0:
        return None
    reach = LONGEST_STEP * max(1.0, float(np.abs(start.u).max()))
    length = min(1.0, reach / max(float(np.abs(step).max()), 1e-300))
    for _ in range(25):
        u = proposal.proposed if length == 1 else objective.penalty.clip(start.u + length * step)
        point = yield from objective.evaluate(u, request)
        rise = objective.value(point) - value
        if rise <= 1e-4 * length * proposal.slope + ROUNDING * abs(value):
            return point
        parabola_minimum = -proposal.slope * length / (2 * (rise - proposal.slope * length))
        length *= float(np.clip(parabola_minimum, 0.1, 0.5))
    return None
