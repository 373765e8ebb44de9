"""Check a wide fit that seems to be done, and finish it if it is not.

A small gradient proves little: between two nearly equal columns it is tiny however much there is to gain.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lr_spark.core.objective import Curvature, Objective, Passes, Point
from lr_spark.solvers import stopping
from lr_spark.solvers.budget import preconditioner, wide_hessian
from lr_spark.solvers.conjugate import NewtonModel
from lr_spark.solvers.feature_gram import FeatureGram
from lr_spark.solvers.hessians import Hessian
from lr_spark.solvers.line_search import ROUNDING, search
from lr_spark.solvers.lockstep import together
from lr_spark.solvers.solution import Gap, Settings, Solution, Stop
from lr_spark.solvers.stopping import Distance

METHOD = "Hessian-vector check"
MOST_PASSES = 300  # in one check
MOST_FUTILE_STEPS = 3


def verified(objective: Objective, solution: Solution, settings: Settings) -> Passes[Solution]:
    """No pass if the duality gap is small enough, one if the fit is well conditioned, else Newton steps as needed."""
    point, iteration, futile = solution.point, solution.iterations, 0
    curvature = point.curvature or solution.curvature
    diagonal = stopping.steepest_diagonal(objective) if curvature is None else curvature.whole_diagonal
    gap = stopping.Floor.of_penalty(objective, diagonal).gap(objective, point)
    if gap.size <= settings.tol:
        return replace(solution, stop=Stop.CONVERGED, gap=gap)
    while True:
        check = Check(objective, point, curvature, settings.tol)
        gap = yield from check.run()
        if gap.size <= settings.tol:
            return Solution(point, Stop.CONVERGED, gap, iteration, unique=check.shows_one_optimum())
        if iteration >= settings.max_iter or futile >= MOST_FUTILE_STEPS:
            return Solution(point, Stop.STALLED if futile >= MOST_FUTILE_STEPS else Stop.MAX_ITER, gap, iteration)
        proposal, value = check.model.proposal(), objective.value(point)
        tested = stopping.escape_part(objective, proposal.target) if stopping.may_escape(objective) else None
        want = replace(preconditioner(objective, point), direction=tested)
        reached = yield from search(objective, point, proposal, want)
        if reached is None:
            return Solution(point, Stop.STALLED, gap, iteration)
        point, curvature, iteration = reached, reached.curvature, iteration + 1
        if stopping.separates(point):
            return Solution(point, Stop.SEPARATED, gap, iteration, tested)
        futile += value - objective.value(point) < max(ROUNDING, settings.tol / 100) * value
        settings.observe(point.u, objective.value(point), gap.size)


class Check:
    """Minimise Newton's model at a point, until what it gains and what it may still gain decide the matter."""

    def __init__(self, objective: Objective, point: Point, curvature: Curvature | None, tol: float) -> None:
        self.objective, self.point, self.curvature = objective, point, curvature
        self.allowed = tol * objective.value(point)
        self.model = NewtonModel.at(objective, point)
        self.gram: FeatureGram | None = None

    def run(self) -> Passes[Gap]:
        objective, start = self.objective, self.model
        yield from self._first_step()
        distance = self._distance()
        gap = max(self._remaining(distance, start), 2 * self.model.gain)
        hessian = self._preconditioner()
        for _ in range(MOST_PASSES):
            # Twice the gain, as in the Newton decrement, because the curvature changes along the step.
            found = 2 * self.model.gain
            if not found <= gap <= self.allowed:
                gap = found + self._remaining(distance, self.model)
            if gap <= self.allowed or (found > self.allowed / 2 and self.model.is_spent):
                break
            self.model = yield from self.model.improved(hessian)
            if not self.model.last_gain > 0:
                gap = min(gap, max(100 * found, self._estimate()))  # nothing more to find within float64
                break
        else:
            gap = min(gap, max(100 * self.model.gain, self._estimate()))  # so long a search stands in for the bound
        return Gap(stopping.relative(objective, self.point, gap), METHOD)

    def _first_step(self) -> Passes[None]:
        """Its pass also measures whatever the check is likely to need."""
        objective, point = self.objective, self.point
        wanted: dict[str, Passes[Any]] = {"model": self.model.improved(self._preconditioner(), rounds=1)}
        if self.curvature is None:
            wanted["point"] = objective.evaluate(point.u, preconditioner(objective, point))
        if self._remaining(self._distance(), self.model) > self.allowed:
            wanted["gram"] = FeatureGram.measure(objective, point)
        found = dict(zip(wanted, (yield from together(list(wanted.values()))), strict=True))
        self.model, self.gram = found["model"], found.get("gram")
        if self.curvature is None:
            self.curvature = found["point"].curvature
        if self.gram is not None:
            self.model = replace(self.model, secants=())

    def _diagonal(self) -> np.ndarray:
        return stopping.steepest_diagonal(self.objective) if self.curvature is None else self.curvature.whole_diagonal

    def _distance(self) -> Distance:
        return Distance(self.objective, self._diagonal(), self.objective.value(self.point))

    def _preconditioner(self) -> Hessian:
        if self.gram is not None:
            return self.gram.preconditioner(self._diagonal())
        plain = Curvature(np.arange(0), np.zeros((0, 0)), self._diagonal(), 1.0)
        return wide_hessian(self.objective, self.curvature or plain)

    def _remaining(self, distance: Distance, model: NewtonModel) -> float:
        gap = distance.from_gradient(model.u, model.gradient)
        if gap > self.allowed / 2 and self.gram is not None:
            return min(gap, self.gram.gap(distance, model.u, model.gradient))
        return gap

    def _estimate(self) -> float:
        return self._distance().likely(self.model.u, self.model.gradient)

    def shows_one_optimum(self) -> bool:
        space, absent = self.objective.space, self.objective.penalty.absent
        if self.gram is None or not stopping.may_escape(self.objective):
            return False
        return self.gram.lower_bound.within(space.by_feature(absent).max(axis=0) > 0).has_full_rank
