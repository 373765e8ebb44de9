"""Partial separation in a model too wide for Newton's test: features that occur with one class only."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lr_spark.core.block import Block
from lr_spark.core.matrix import Array
from lr_spark.core.objective import Objective, Request
from lr_spark.solvers import stopping
from lr_spark.solvers.scheduler import PassScheduler


@dataclass
class Presence:
    """Each feature's Σx² and Σx over the rows outside one class and inside it."""

    sums: Array

    def merge(self, other: "Presence") -> "Presence":
        return Presence(self.sums + other.sums)


def _presence(width: int, chosen: int, blocks: Iterable[Block]) -> Presence:
    sums = np.zeros((2, 2, width))
    for block in blocks:
        sides = np.array([block.labels != chosen, block.labels == chosen], float)
        block.add_squares(sides, sums[0])
        block.add_sums(sides, sums[1])
    return Presence(sums)


def one_sided_direction(objective: Objective, scheduler: PassScheduler) -> Array | None:
    """A direction along such features that a pass confirms to separate, if there is one."""
    coordinates, direction = objective.coordinates, np.zeros(objective.coordinates.free.shape)
    for row in range(coordinates.classes):
        chosen = row if objective.target.positive is None else objective.target.positive
        width = coordinates.free.shape[1]
        squares, sums = scheduler.shards.reduce(partial(_presence, width, chosen), 32 * width).sums
        one_sided = (squares.min(axis=0) == 0) & (squares.max(axis=0) > 0) & (coordinates.anchor == 0)
        direction[row] = np.where(one_sided, (sums[1] - sums[0]) / squares.sum(axis=0).clip(1e-300), 0)
    flat = stopping.escape_part(objective, coordinates.flatten(direction))
    # A feature with both signs does not separate, and would hide those that do: try the likeliest few alone.
    for coordinate in np.argsort(-(1 + coordinates.fill[coordinates.feature]) * (flat != 0))[
        : min(5, np.count_nonzero(flat))
    ]:
        alone = coordinates.from_model(coordinates.expand(np.where(np.arange(len(flat)) == coordinate, 10 * flat, 0)))
        if stopping.separates(
            scheduler.run([objective.evaluate(np.zeros(coordinates.size), Request(direction=alone))])[0]
        ):
            return alone
    return None
