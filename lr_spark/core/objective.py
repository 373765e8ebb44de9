"""What solvers see: a function of a flat vector of free, standardised coordinates.

Solvers are generators. They yield queries and receive answers, so that many fits can share each pass.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.core.penalty import Penalty
from lr_spark.core.space import Space
from lr_spark.core.sweep import Answer, Pooling, Query, Task

T = TypeVar("T")
Passes = Generator[list[Query], list[Answer], T]


@dataclass(frozen=True)
class Want:
    """What to compute beside the loss and its gradient."""

    head: Array | None = None  # coordinates (sorted) of a dense Hessian
    stride: int = 1
    diagonal: bool = False
    direction: Array | None = None
    scores: bool = False


@dataclass(frozen=True)
class Curvature:
    """The loss's Hessian: dense over `head`, and perhaps its diagonal everywhere."""

    head: Array
    dense: Array
    diagonal: Array | None
    # Rows only add curvature, so the true Hessian is at least `share` times this one from a sample.
    share: float

    @property
    def whole_diagonal(self) -> Array:
        return self.dense.diagonal() if self.diagonal is None else self.diagonal


@dataclass(frozen=True)
class Point:
    """The mean loss and its derivatives at `u`. It holds no penalty, so it serves any λ."""

    u: Array
    loss: float
    gradient: Array
    curvature: Curvature | None = None
    held_out_loss: float = 0.0
    held_out_weight: float = 0.0
    most_gained: float = 0.0
    most_lost: float = 0.0


@dataclass(frozen=True)
class Objective:
    """F(u) = mean log-loss + penalty."""

    space: Space
    task: Task
    penalty: Penalty

    def value(self, point: Point) -> float:
        return point.loss + self.penalty.value(point.u)

    def gradient(self, point: Point) -> Array:
        """Of the smooth part: the loss and the L2 term."""
        return point.gradient + self.penalty.l2 * point.u

    def least_penalised(self, u: Array) -> Array:
        """A point with the same probabilities, and a penalty as small as the known flat directions allow.

        No diagonal shows that the loss is flat along them, so a solver would spend passes on each.
        """
        if not self.penalty.smooth:
            return self._shifted_across_classes(u) if self.space.classes > 1 else u
        if not self.space.slack:
            return u
        u = u.copy()
        for run in self.space.slack:
            direction = 1 / self.space.unit[run]
            pull = self.penalty.l2[run] * direction
            if (curvature := pull @ direction) > 0:
                u[run] -= direction * (pull @ u[run] / curvature)
        return u

    def _shifted_across_classes(self, u: Array) -> Array:
        """Softmax lets a feature's coefficients all move by the same amount. L1 is least if their median is 0."""
        space, penalty = self.space, self.penalty
        movable = space.by_feature((penalty.l1 > 0) & np.isinf(penalty.lower) & np.isinf(penalty.upper)).min(axis=0) > 0
        matrix = space.by_feature(u)
        lopsided = movable & (np.abs(np.sign(matrix).sum(axis=0)) > (matrix == 0).sum(axis=0))
        own = matrix[:, lopsided]
        l1, l2 = (space.by_feature(weight)[0, lopsided] for weight in (penalty.l1, penalty.l2))
        # With an L2 term too, the best shift is the median of the coefficients and these K + 1 values.
        steps = np.linspace(-1, 1, space.classes + 1)[:, None]
        matrix[:, lopsided] -= np.median([*own, *own.mean(axis=0) + steps * l1 / np.maximum(l2, 1e-100)], axis=0)
        return space.from_features(matrix)

    def evaluate(self, u: Array, want: Want | None = None) -> Passes[Point]:
        return (yield from self.evaluate_together([u], want))[0]

    def evaluate_together(self, points: list[Array], want: Want | None = None) -> Passes[list[Point]]:
        """One pass. `want` applies to the first point."""
        wants = [want or Want()] + [Want()] * (len(points) - 1)
        answers = yield [self._query(*each) for each in zip(points, wants, strict=True)]
        return [self._point(*each) for each in zip(points, wants, answers, strict=True)]

    def hessian_times(self, u: Array, direction: Array) -> Passes[Array]:
        return self._product(self._query(u, Want(direction=direction)))

    def gram_times(self, direction: Array) -> Passes[Array]:
        return self._product(replace(self._query(direction, Want(direction=direction)), plain=True))

    def _product(self, query: Query) -> Passes[Array]:
        (answer,) = yield [replace(query, product=True)]
        return self.space.pull_gradient(answer.gradient) / answer.weight

    def pooled_hessian(self, u: Array, head: Array, stride: int, pooling: Pooling) -> Passes[Curvature]:
        """One matrix for all classes. `head` has coordinates of `space.pooled`."""
        return self._pooled(head, replace(self._query(u, Want(stride=stride)), pooling=pooling))

    def gram(self, head: Array) -> Passes[Curvature]:
        """The mean of xxᵀ. `head` has coordinates of `space.pooled`."""
        query = self._query(np.zeros(self.space.size), Want())
        return self._pooled(head, replace(query, pooling=Pooling.MEAN, plain=True))

    def _pooled(self, head: Array, query: Query) -> Passes[Curvature]:
        (answer,) = yield [replace(query, head=self.space.pooled.features_of(head))]
        return _curvature(self.space.pooled, head, answer)

    def _query(self, u: Array, want: Want) -> Query:
        return Query(
            self.task,
            self.space.coefficients(u),
            head=None if want.head is None else self.space.features_of(want.head),
            stride=want.stride,
            scores=want.scores,
            diagonal=want.diagonal,
            direction=None if want.direction is None else self.space.coefficients(want.direction),
        )

    def _point(self, u: Array, want: Want, answer: Answer) -> Point:
        curvature = None if want.head is None else _curvature(self.space, want.head, answer)
        loss = answer.loss / answer.weight
        gradient = self.space.pull_gradient(answer.gradient) / answer.weight
        held_out, moves = (answer.held_out_loss, answer.held_out_weight), (answer.most_gained, answer.most_lost)
        return Point(u, loss if np.isfinite(loss) else np.inf, gradient, curvature, *held_out, *moves)


def _curvature(space: Space, head: Array, answer: Answer) -> Curvature:
    assert answer.hessian is not None
    weight = answer.hessian_weight or answer.weight
    diagonal = None if answer.diagonal is None else space.pull_diagonal(answer.diagonal) / answer.weight
    return Curvature(head, space.pull_hessian(answer.hessian, head) / weight, diagonal, weight / answer.weight)
