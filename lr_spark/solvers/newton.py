"""Proximal Newton: one pass an iteration while the Hessian fits, Hessian-vector passes beyond that."""

from dataclasses import replace

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Objective, Passes, Point, Want
from lr_spark.solvers import stopping
from lr_spark.solvers.budget import is_narrow, preconditioner, with_curvature
from lr_spark.solvers.hessians import Bfgs, HeadAndDiagonal, Secant
from lr_spark.solvers.line_search import ROUNDING, search
from lr_spark.solvers.quadratic import Proposal, propose
from lr_spark.solvers.solution import Settings, Solution, Stop


def newton(objective: Objective, start: Array | Point, settings: Settings) -> Passes[Solution]:
    narrow, watch = is_narrow(objective.space), stopping.may_escape(objective)
    want = preconditioner(objective, None)
    point = yield from with_curvature(objective, start)
    last_gain, futile, iteration = np.inf, 0, 0
    while True:
        assert point.curvature is not None
        hessian = HeadAndDiagonal.of(point.curvature, objective.penalty.l2)
        value = objective.value(point)
        if narrow:
            gap = stopping.newton_decrement(objective, point)
        else:
            gap = stopping.Floor.below(objective, point.curvature.whole_diagonal).gap(objective, point)
        settings.observe(point.u, value, gap.size)
        unsettled = watch and narrow and not (iteration and stopping.settled(point))
        if gap.size <= settings.tol and not unsettled:
            return Solution(point, Stop.CONVERGED, gap, iteration)
        if iteration >= settings.max_iter or futile > 5:
            return Solution(point, Stop.STALLED if futile > 5 else Stop.MAX_ITER, gap, iteration)
        if narrow:
            proposal = propose(point.u, objective.gradient(point), hessian, objective.penalty)
            slow = last_gain / 5 < proposal.gain and last_gain < 1e-3 * value
            if slow or proposal.gain < settings.tol * value * point.curvature.share / 10:
                want = Want(want.head)  # the sample is too poor to give fast steps or to prove convergence
        else:
            proposal = yield from _truncated_step(objective, point, hessian)
            want = preconditioner(objective, point)
        tested = stopping.escape_part(objective, proposal.target - point.u if narrow else proposal.target)
        reached = yield from search(objective, point, proposal, replace(want, direction=tested if watch else None))
        if reached is None:
            return Solution(point, Stop.CONVERGED if gap.size <= settings.tol else Stop.STALLED, gap, iteration)
        iteration += 1
        if stopping.separates(reached):
            return Solution(reached, Stop.SEPARATED, gap, iteration, tested)
        futile += proposal.gain < ROUNDING * value and proposal.gain > last_gain / 2
        point, last_gain = reached, proposal.gain


def _truncated_step(objective: Objective, point: Point, base: HeadAndDiagonal) -> Passes[Proposal]:
    """Minimise Newton's model by quasi-Newton steps of exact length, which without L1 is conjugate gradients."""
    penalty, first_gradient = objective.penalty, objective.gradient(point)
    u, gradient, total = point.u, first_gradient, 0.0
    secants: tuple[Secant, ...] = ()
    for _ in range(50):
        proposal = propose(u, gradient, Bfgs(base, secants), penalty, rounds=5)
        step = proposal.target - u
        if not proposal.slope < 0:
            break
        bent = (yield from objective.hessian_times(point.u, step)) + penalty.l2 * step
        curvature = max(float(step @ bent), 1e-300)
        length = -proposal.slope / curvature
        if not penalty.smooth:
            length = 1.0 if length > 0.7 else length  # whole steps land on exact zeros
        u = proposal.target if length == 1 else penalty.clip(u + length * step)
        gradient, secants = gradient + length * bent, (*secants[-9:], Secant(step, bent, curvature))
        gain = -length * proposal.slope - length**2 * curvature / 2
        total += gain
        if gain < 0.003 * total:
            break
    return Proposal(u, total, float(first_gradient @ (u - point.u)) + penalty.l1_change(point.u, u))
