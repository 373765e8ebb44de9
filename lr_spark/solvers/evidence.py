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
from lr_spark.solvers.hessians import Bfgs, CornerAndDiagonal, Secant
from lr_spark.solvers.line_search import search
from lr_spark.solvers.quadratic import Proposal, propose
from lr_spark.solvers.scheduler import PassScheduler
from lr_spark.solvers.variances import Posterior, Priors

UPDATE_WORK, FEWEST_UPDATES, MOST_UPDATES = 4e9, 2, 8  # between two passes; one costs the cube of the corner
RENEW_AFTER_FALL = 0.03  # share of the loss; an exact Hessian costs as much as many gradients
SETTLED_BELOW = 1e-4  # the share of the loss that one more step would gain
MOST_RUNS_IN_CORNER = 64  # a row costs the square of its entries
FLAT_BELOW = 0.05  # degrees of freedom


@dataclass(frozen=True)
class Found:
    variances: Array
    freedom: Array  # the degrees of freedom that each variance allows
    points: list[Array]  # for each target; close to its optimum


def most_evident(
    scheduler: PassScheduler, objectives: list[Objective], priors: Priors, start: Found, most_passes: int
) -> Found:
    """The objectives share their variances. Their own penalties have no kinks or bounds, and are replaced."""
    variances, freedom, last_pass = start.variances, start.freedom, scheduler.passes + most_passes
    request = _curvature_request(objectives[0], priors, freedom)
    points = scheduler.run([each.evaluate(u, request) for each, u in zip(objectives, start.points, strict=True)])
    descents = [Descent.at(*each) for each in zip(objectives, points, strict=True)]
    while True:
        cost = len(descents) * (len(descents[0].curvature.corner) ** 3 + 1)
        for _ in range(int(np.clip(UPDATE_WORK / cost, FEWEST_UPDATES, MOST_UPDATES))):
            ridge = priors.ridge(variances)
            support = priors.support(variances, ridge, [descent.posterior(ridge, priors.rows) for descent in descents])
            variances, freedom = priors.updated(variances, support), support.freedom
        descents = [descent.under(priors.ridge(variances)) for descent in descents]
        proposals = [descent.proposal() for descent in descents]
        gain, loss = sum(each.gain for each in proposals), sum(each.point.loss for each in descents)
        if gain < SETTLED_BELOW * loss or scheduler.passes >= last_pass:
            trusted = gain < RENEW_AFTER_FALL * loss
            ends = [p.proposed if trusted else d.point.u for p, d in zip(proposals, descents, strict=True)]
            return Found(variances, freedom, ends)
        stale = loss - gain < (1 - RENEW_AFTER_FALL) * sum(each.loss_when_measured for each in descents)
        request = _curvature_request(objectives[0], priors, freedom) if stale else Request()
        descents = scheduler.run([d.advanced(p, request) for d, p in zip(descents, proposals, strict=True)])


def _curvature_request(objective: Objective, priors: Priors, freedom: Array) -> Request:
    """A dense corner of whole terms: the small plain ones, then the smooth ones that have most to say."""
    coordinates = objective.coordinates
    if coordinates.classes > MOST_CLASSES:
        return Request(np.arange(0), diagonal=True)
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
    return Request(corner, diagonal=len(corner) < coordinates.size)


@dataclass(frozen=True)
class Descent:
    """One target's way down, while the penalty changes under it."""

    objective: Objective
    point: Point
    curvature: Curvature
    loss_when_measured: float
    steps: tuple[tuple[Array, Array], ...] = ()  # since then, each with its change of the loss's gradient

    @staticmethod
    def at(objective: Objective, point: Point) -> "Descent":
        assert point.curvature is not None
        return Descent(objective, point, point.curvature, point.loss)

    def under(self, ridge: Ridge) -> "Descent":
        return replace(self, objective=replace(self.objective, penalty=replace(self.objective.penalty, ridge=ridge)))

    def proposal(self) -> Proposal:
        objective, ridge = self.objective, self.objective.penalty.ridge
        changes = [(step, change + ridge.times(step)) for step, change in self.steps]
        secants = tuple(Secant(step, change, float(step @ change)) for step, change in changes if step @ change > 0)
        hessian = Bfgs(CornerAndDiagonal.of(self.curvature, ridge), secants)
        proposal = propose(self.point.u, objective.gradient(self.point), hessian, objective.penalty)
        return replace(proposal, proposed=objective.least_penalised(proposal.proposed))

    def advanced(self, proposal: Proposal, request: Request) -> Passes["Descent"]:
        point = yield from search(self.objective, self.point, proposal, request)
        if point is None:
            point = yield from self.objective.evaluate(self.point.u, request)
        if point.curvature is not None:
            return Descent.at(self.objective, point)
        step = (point.u - self.point.u, point.gradient - self.point.gradient)
        return replace(self, point=point, steps=(*self.steps, step))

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
        return Posterior(mode, spread, blocks)


def _root_of_inverse(dense: Array, ridge: Ridge, chosen: Array, rows: float) -> Array:
    """The lower triangle R for which RᵀR is the inverse of the Hessian with the penalty."""
    matrix = dense.copy()
    ridge.add_corner(chosen, matrix)
    # Softmax's intercepts can all move together, and nothing penalises that.
    matrix[np.diag_indices(len(matrix))] += 1e-10 * dense.diagonal().max() + 1e-6 / rows
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
