"""Choose a solver, run it, and make sure that what it reached is a minimum."""

from dataclasses import dataclass, replace
from functools import partial

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Objective, Passes, Point
from lr_spark.core.space import Space
from lr_spark.solvers import gd, stopping
from lr_spark.solvers.budget import is_narrow, newton_is_cheap
from lr_spark.solvers.lbfgs import lbfgs
from lr_spark.solvers.newton import newton
from lr_spark.solvers.solution import Gap, Settings, Solution, Stop

DEFAULT_MAX_ITER = {"newton": 200, "lbfgs": 2000, "gd": 50_000}


def fastest_for(space: Space) -> str:
    return "newton" if newton_is_cheap(space) else "lbfgs"


@dataclass(frozen=True)
class Solver:
    name: str
    learning_rate: float | None = None
    persevere: bool = False  # on separated data, go on until the model is of use

    def solve(self, objective: Objective, start: Array | Point, settings: Settings) -> Passes[Solution]:
        if not isinstance(start, Point):
            start = objective.penalty.clip(start)
        if objective.space.size == 0:
            point = start if isinstance(start, Point) else (yield from objective.evaluate(start))
            return Solution(point, Stop.CONVERGED, Gap(0.0, "nothing to fit"), 0)
        descend = gd.accelerated if self.learning_rate is None else partial(gd.textbook, self.learning_rate)
        solution = yield from {"newton": newton, "lbfgs": lbfgs, "gd": descend}[self.name](objective, start, settings)
        solution = yield from self._probed(objective, solution)
        if solution.stop is Stop.SEPARATED and self.persevere and self.learning_rate is None:
            # A trace of ridge gives a finite point at which the loss has all but reached its floor.
            ridge = replace(objective.penalty, l2=objective.penalty.l2 + 1e-12 * ~objective.space.is_intercept)
            limits = replace(settings, max_iter=min(100, max(0, settings.max_iter - solution.iterations)))
            far = yield from (newton if is_narrow(objective.space) else lbfgs)(
                replace(objective, penalty=ridge), solution.point, limits
            )
            return replace(solution, point=far.point, iterations=solution.iterations + far.iterations)
        return solution

    def _probed(self, objective: Objective, solution: Solution) -> Passes[Solution]:
        unexamined = self.name != "newton" and solution.stop not in (Stop.SEPARATED, Stop.DIVERGED)
        if unexamined and stopping.may_escape(objective) and is_narrow(objective.space):
            # Only Newton steps show partial separation. They serve as a test; their result is not used.
            probe = yield from newton(objective, solution.point, Settings(1e-6, DEFAULT_MAX_ITER["newton"]))
            if probe.stop is Stop.SEPARATED:
                return replace(solution, stop=Stop.SEPARATED, escape=probe.escape)
        return solution
