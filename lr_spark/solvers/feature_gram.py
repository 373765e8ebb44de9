"""The curvature among all the features that may move, measured once for all classes. It sees any collinearity."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.core.objective import Curvature, Objective, Passes, Point
from lr_spark.core.sweep import Pooling
from lr_spark.solvers.budget import gram_fits, sample_stride, working_set
from lr_spark.solvers.hessians import ByClass, HeadAndDiagonal, Hessian, Scaled
from lr_spark.solvers.lockstep import together
from lr_spark.solvers.stopping import Distance


@dataclass(frozen=True)
class FeatureGram:
    """Both matrices are over the coordinates of `space.pooled`."""

    objective: Objective
    least: Curvature  # each class has at least this curvature
    mean: Curvature  # the classes' average

    @staticmethod
    def measure(objective: Objective, point: Point) -> Passes["FeatureGram | None"]:
        """One pass, on a sample of the rows. None, without a pass, if the features are too many."""
        space, pooled = objective.space, objective.space.pooled
        head = np.flatnonzero(np.isin(pooled.feature, space.feature[working_set(objective, point)]))
        if not len(head) or not gram_fits(len(head)):
            return None
        stride = sample_stride(pooled, len(head))
        kinds = [Pooling.LEAST, Pooling.MEAN][: space.classes]  # with two classes both are the Hessian itself
        grams = yield from together([objective.pooled_hessian(point.u, head, stride, kind) for kind in kinds])
        return FeatureGram(objective, grams[0], grams[-1])

    @cached_property
    def _l2(self) -> Array:
        return self.objective.space.by_feature(self.objective.penalty.l2).max(axis=0)

    @cached_property
    def lower_bound(self) -> HeadAndDiagonal:
        return HeadAndDiagonal.at_most(self.least, self._l2)

    def preconditioner(self, diagonal: Array) -> Hessian:
        """The mean matrix for each class, scaled to that class's part of the Hessian's `diagonal`."""
        space = self.objective.space
        diagonals, free = space.by_feature(diagonal), space.free[:, space.pooled.feature]
        shared = HeadAndDiagonal.of(replace(self.mean, diagonal=diagonals.mean(axis=0)), self._l2)
        if space.classes == 1:
            return shared
        scales = diagonals.sum(axis=1) / diagonals.sum() * space.classes
        fitted = [row for row in range(space.classes) if free[row].any()]
        return ByClass(tuple(Scaled(shared.within(free[row]), scales[row]) for row in fitted), free.sum(axis=1)[fitted])

    def gap(self, distance: Distance, u: Array, gradient: Array) -> float:
        """sᵀB⁻¹s / 2, which bounds the gap for any subgradient s and any B that is at most the Hessian.

        `distance` accounts for the part of s that B does not cover.
        """
        space = self.objective.space
        slopes = self._subgradient(u, gradient)
        covered = np.zeros(slopes.shape)
        covered[:, self.least.head] = slopes[:, self.least.head]
        if space.classes > 1:
            covered -= covered.mean(axis=0)  # moving all classes alike changes no probability
        rest = space.from_features(slopes - covered)
        return float((covered * self.lower_bound.solve(covered)).sum() / 2) + distance.from_slopes(u, rest)

    def _subgradient(self, u: Array, gradient: Array) -> Array:
        """Classes × features. The smallest, but where a class has a choice it cancels the others' sum."""
        space = self.objective.space
        low, high = self.objective.penalty.slope_range(u, gradient)
        low, high = space.by_feature(low, -np.inf), space.by_feature(high, np.inf)
        slopes = np.clip(0, low, high)
        if space.classes == 1:
            return slopes
        excess = slopes.sum(axis=0)
        room = np.minimum(np.where(excess > 0, slopes - low, high - slopes), np.abs(excess))
        return slopes - excess * room / np.maximum(room.sum(axis=0), np.abs(excess)).clip(1e-300)
