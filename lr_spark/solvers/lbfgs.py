"""Proximal L-BFGS, preconditioned by a sampled Hessian that is renewed as the loss falls. One pass an iteration."""

from dataclasses import replace

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Objective, Passes, Point, Want
from lr_spark.solvers import stopping
from lr_spark.solvers.budget import is_narrow, preconditioner
from lr_spark.solvers.hessians import Bfgs, HeadAndDiagonal, Secant
from lr_spark.solvers.line_search import ROUNDING, search
from lr_spark.solvers.quadratic import propose
from lr_spark.solvers.solution import Settings, Solution, Stop

MEMORY = 10
RENEW_AFTER_FALL = 0.1  # share of the objective; curvature changes with the loss
RENEW_AFTER_STEPS = 20


def lbfgs(objective: Objective, start: Array | Point, settings: Settings) -> Passes[Solution]:
    penalty, narrow = objective.penalty, is_narrow(objective.space)
    point = (
        start if isinstance(start, Point) else (yield from objective.evaluate(start, preconditioner(objective, None)))
    )
    if point.curvature is None:
        point = yield from objective.evaluate(point.u, preconditioner(objective, point))
    secants: tuple[Secant, ...] = ()
    futile, iteration, watch = 0, 0, stopping.may_escape(objective)
    while True:
        value, gradient = objective.value(point), objective.gradient(point)
        if point.curvature is not None:
            curvature, base = point.curvature, HeadAndDiagonal.of(point.curvature, penalty.l2)
            renewed_value, renewed_iteration = value, iteration
        diagonal = base.diagonal if curvature.diagonal is not None else base.dense.diagonal()
        scaled = base if narrow or not secants else base.matching(secants[-1])
        proposal = propose(point.u, gradient, Bfgs(scaled, secants), penalty, rounds=20 if narrow else 3)
        gap = stopping.first_order_gap(objective, point, diagonal)
        expected = stopping.relative(objective, point, 10 * abs(proposal.gain), gap.method)
        if gap.size > settings.tol >= expected.size:
            gap = min(gap, stopping.newton_decrement(objective, point), key=lambda each: each.size)
        elif not narrow and expected.size > gap.size:
            gap = expected  # the dense corner sees collinear columns that the diagonal cannot
        settings.observe(point.u, value, min(gap.size, max(expected.size, settings.tol)) if narrow else gap.size)
        if gap.size <= settings.tol:
            return Solution(point, Stop.CONVERGED, gap, iteration)
        if iteration >= settings.max_iter or futile > 30:
            return Solution(point, Stop.STALLED if futile > 30 else Stop.MAX_ITER, gap, iteration)

        stale = value - proposal.gain < (1 - RENEW_AFTER_FALL) * renewed_value
        stale |= iteration - renewed_iteration >= RENEW_AFTER_STEPS
        # A decrement needs a fresh Hessian. Wait while the duality gap is about to do the job for nothing.
        certify = narrow and expected.size <= settings.tol * curvature.share and gap.size > 300 * settings.tol
        want = preconditioner(objective, point) if stale or certify else Want()
        if certify and point.curvature is not None:
            want = Want(want.head)
        tested = stopping.escape_part(objective, proposal.target) if watch else None
        reached = yield from search(objective, point, proposal, replace(want, direction=tested))
        if reached is None:
            if not secants and point.curvature is not None:
                return Solution(point, Stop.STALLED, gap, iteration)
            secants, futile = (), futile + 1
            point = yield from objective.evaluate(point.u, preconditioner(objective, point))
            continue
        iteration += 1
        if stopping.separates(reached):
            return Solution(reached, Stop.SEPARATED, gap, iteration, tested)
        step, change = reached.u - point.u, objective.gradient(reached) - gradient
        if stale and reached.curvature is not None and iteration - renewed_iteration < RENEW_AFTER_STEPS:
            secants = ()
        elif (bend := float(step @ change)) > 0:
            secants = (*secants[1 - MEMORY :], Secant(step, change, bend))
        futile += proposal.gain < 1e-6 * ROUNDING * value
        point = reached
