"""Choose the strength of each penalty from the data, with no folds.

A quadratic penalty is a normal prior, and its variances are those under which the labels are likeliest: the evidence,
by Laplace's approximation. MacKay's update sets each to what its coefficients hold over their degrees of freedom. It
alternates with Newton steps. No rows are sampled, so the result does not depend on how they are split.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Curvature, Objective, Passes, Point, Request
from lr_spark.core.ridge import Ridge
from lr_spark.solvers.budget import DENSE_LIMIT, MOST_CLASSES
from lr_spark.solvers.hessians import Bfgs, CornerAndDiagonal, Hessian, Scaled, Secant
from lr_spark.solvers.line_search import search
from lr_spark.solvers.quadratic import Proposal, propose
from lr_spark.solvers.scheduler import PassScheduler
from lr_spark.solvers.variances import Posterior, Priors

UPDATE_WORK, FEWEST_UPDATES, MOST_UPDATES = 4e9, 2, 8  # between two passes; one costs the cube of the corner
RENEW_AFTER_FALL = 0.03  # share of the loss; an exact Hessian costs as much as many gradients
SETTLED_BELOW = 2e-4  # the share of the loss that one more step would gain
FAR_ABOVE, TRUSTED_BELOW = 0.08, 0.4  # such shares too
LEAPS = (0.03, 0.1, 0.25, 0.5, 1.0, 1.4, 2.0, 3.0)  # lengths of a step from far away, all tried in one pass
MOST_GROWTH = 50  # of a variance between two passes
MOST_RUNS_IN_CORNER = 64  # a row costs the square of its entries
FLAT_BELOW = 0.05  # degrees of freedom


@dataclass(frozen=True)
class Found:
    variances: Array
    freedom: Array  # the degrees of freedom that each variance allows
    points: list[Array]  # for each target; close to its optimum


def most_evident(
    scheduler: PassScheduler, objectives: list[Objective], priors: Priors, found: Found, most_passes: int
) -> Found:
    """Improve on `found`. The objectives' own penalties have no kinks or bounds, and are replaced."""
    last_pass = scheduler.passes + most_passes
    request = _curvature_request(objectives[0], priors, found.freedom)
    descents = scheduler.run([Descent.begun(o, u, request) for o, u in zip(objectives, found.points, strict=True)])
    is_cold = not found.freedom.any()  # then curves are not yet in the corner, and the first step is a rough one
    while True:
        if not is_cold:
            found = _updated(found, priors, descents)
        ridge = priors.ridge(found.variances)
        descents = [descent.under(ridge) for descent in descents]
        proposals = [descent.proposal() for descent in descents]
        gain, loss = sum(each.gain for each in proposals), sum(each.point.loss for each in descents)
        is_far = gain > FAR_ABOVE * loss
        if gain < SETTLED_BELOW * loss and not is_cold:
            return replace(found, points=[proposal.proposed for proposal in proposals])
        if scheduler.passes + is_far >= last_pass:
            return replace(found, points=[descent.point.u for descent in descents])
        if is_cold:
            found = replace(found, freedom=np.ones(len(found.freedom)))
        stale = is_cold or loss - gain < (1 - RENEW_AFTER_FALL) * sum(each.loss_when_measured for each in descents)
        request, is_cold = _curvature_request(objectives[0], priors, found.freedom) if stale else Request(), False
        moves = (
            d.leapt(p, request) if is_far else d.advanced(p, request) for d, p in zip(descents, proposals, strict=True)
        )
        descents = scheduler.run(list(moves))


def _updated(found: Found, priors: Priors, descents: list["Descent"]) -> Found:
    """A few updates on Newton's model, but only as far as it can be trusted.

    A row on the wrong side has a slope and next to no curvature. The model then promises more than the whole loss,
    and would earn that row's terms any variance.
    """
    loss, cost = (
        sum(each.point.loss for each in descents),
        sum(len(each.curvature.corner) ** 3 + 1 for each in descents),
    )
    floor, ceiling, trusted = None, found.variances * MOST_GROWTH, found
    for _ in range(int(np.clip(UPDATE_WORK / cost, FEWEST_UPDATES, MOST_UPDATES))):
        ridge = priors.ridge(found.variances)
        posteriors = [descent.posterior(ridge, priors.rows) for descent in descents]
        gain = sum(each.gain for each in posteriors)
        if gain > TRUSTED_BELOW * loss:
            return trusted
        if floor is None:
            # Far from the optimum the coefficients have yet to grow, which is no reason to penalise them more.
            floor = found.variances * priors.is_plain * (gain > FAR_ABOVE * loss)
        support, trusted = priors.support(found.variances, ridge, posteriors, loss), found
        found = Found(priors.updated(found.variances, support).clip(floor, ceiling), support.freedom, found.points)
    return found


def _curvature_request(objective: Objective, priors: Priors, freedom: Array) -> Request:
    """A dense corner of whole terms: the small plain ones, then the smooth ones that have most to say."""
    coordinates = objective.coordinates
    if coordinates.classes > MOST_CLASSES:
        return Request(np.arange(0), diagonal=True, tempered=True)
    sizes = np.bincount(priors.terms)[priors.terms]
    plain = np.flatnonzero(~priors.is_smooth)
    plain = plain[np.argsort(sizes[plain], kind="stable")]
    smooth = sorted(priors.smooth, key=lambda each: -round(freedom[each.variances].sum(), 3))[:MOST_RUNS_IN_CORNER]
    runs = [each.coordinates.ravel() for each in smooth if freedom[each.variances].sum() >= FLAT_BELOW]
    room = max(DENSE_LIMIT // 4, DENSE_LIMIT - sum(map(len, runs)))
    if len(plain) > room:
        plain = plain[:room][priors.terms[plain[:room]] != priors.terms[plain[room]]]
    corner = np.union1d(plain, np.flatnonzero(coordinates.is_intercept))
    for run in runs:
        if len(corner) + len(run) <= DENSE_LIMIT:
            corner = np.union1d(corner, run)
    return Request(corner, diagonal=len(corner) < coordinates.size, tempered=True)


@dataclass(frozen=True)
class Descent:
    """One target's way down, while the penalty changes under it."""

    objective: Objective
    point: Point
    curvature: Curvature
    loss_when_measured: float
    steps: tuple[tuple[Array, Array], ...] = ()  # those that add to it, each with its change of the loss's gradient

    @staticmethod
    def begun(objective: Objective, u: Array, request: Request) -> Passes["Descent"]:
        return Descent.at(objective, (yield from objective.evaluate(u, request)))

    @staticmethod
    def at(objective: Objective, point: Point) -> "Descent":
        assert point.curvature is not None
        return Descent(objective, point, point.curvature, point.loss)

    @property
    def is_wide(self) -> bool:
        """Whether the curvature leaves out how some terms overlap, so that only the steps taken show it."""
        return self.curvature.diagonal is not None

    def under(self, ridge: Ridge) -> "Descent":
        return replace(self, objective=replace(self.objective, penalty=replace(self.objective.penalty, ridge=ridge)))

    def proposal(self) -> Proposal:
        objective, ridge = self.objective, self.objective.penalty.ridge
        changes = [(step, change + ridge.times(step)) for step, change in self.steps]
        secants = tuple(Secant(step, change, float(step @ change)) for step, change in changes if step @ change > 0)
        base: Hessian = CornerAndDiagonal.of(self.curvature, ridge)
        hessian = Bfgs(Scaled.matching(base, secants[-1]) if secants and self.is_wide else base, secants)
        proposal = propose(self.point.u, objective.gradient(self.point), hessian, objective.penalty)
        return replace(proposal, proposed=objective.least_penalised(proposal.proposed))

    def leapt(self, proposal: Proposal, request: Request) -> Passes["Descent"]:
        """Far from the optimum Newton's step is much too long or too short, and a Hessian there would be wasted."""
        step = proposal.proposed - self.point.u
        points = yield from self.objective.evaluate_together([self.point.u + length * step for length in LEAPS])
        best = min([self.point, *points], key=self.objective.value)
        return self._at((yield from self.objective.evaluate(best.u, request)))

    def advanced(self, proposal: Proposal, request: Request) -> Passes["Descent"]:
        point = yield from search(self.objective, self.point, proposal, request)
        return self._at(point or (yield from self.objective.evaluate(self.point.u, request)))

    def _at(self, point: Point) -> "Descent":
        steps = (*self.steps, (point.u - self.point.u, point.gradient - self.point.gradient))
        if point.curvature is None:
            return replace(self, point=point, steps=steps)
        renewed = Descent.at(self.objective, point)
        return replace(renewed, steps=steps) if renewed.is_wide else renewed

    def posterior(self, ridge: Ridge, rows: float) -> Posterior:
        """By Newton's model. Terms outside the corner are each taken on their own."""
        curvature, u = self.curvature, self.point.u
        gradient = self.point.gradient + ridge.gradient(u)
        diagonal = curvature.whole_diagonal.clip(0) + ridge.diagonal
        spread = 1 / diagonal.clip(1e-300)
        mode, blocks = u - gradient * spread, {}
        for chosen, dense in curvature.dense_parts:
            root = _root_of_inverse(dense, ridge, chosen, rows)
            mode[chosen] = u[chosen] - root.T @ (root @ gradient[chosen])
            spread[chosen] = np.einsum("ij,ij->j", root, root)
            for coupling in ridge.couplings_among(chosen):
                own = root[coupling.start :, coupling.run]
                blocks[int(chosen[coupling.start])] = own.T @ own
        if self.is_wide and self.steps:
            mode = self.under(ridge).proposal().proposed
        return Posterior(mode, float(gradient @ (u - mode)) / 2, spread, blocks)


def _root_of_inverse(dense: Array, ridge: Ridge, chosen: Array, rows: float) -> Array:
    """The lower triangle R for which RᵀR is the inverse of the Hessian with the penalty."""
    matrix = dense.copy()
    ridge.add_corner(chosen, matrix)
    # Softmax's intercepts can all move together, and nothing penalises that.
    matrix[np.diag_indices(len(matrix))] += 1e-10 * dense.diagonal().max() + 1e-6 / rows
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
