"""How many rows the weighted data is worth. The evidence for a curve or a cross grows with that number."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lr_spark.core.block import Block
from lr_spark.core.matrix import Array
from lr_spark.training.problem import Problem

# Whole weights are counts, unless there are many rows and not one of them is light. Those are a survey's.
LIGHT_WEIGHT, MANY_ROWS = 10, 500


@dataclass(frozen=True)
class Weights:
    squares: Array  # their sum for each class
    least: float
    whole: bool

    @staticmethod
    def of(classes: int, blocks: Iterable[Block]) -> "Weights":
        total = Weights(np.zeros(classes), np.inf, True)
        for block in blocks:
            assert block.weights is not None and block.labels is not None
            squares = np.bincount(block.labels, block.weights**2, classes)
            total = total.merge(Weights(squares, float(block.weights.min()), not (block.weights % 1).any()))
        return total

    def merge(self, other: "Weights") -> "Weights":
        return Weights(self.squares + other.squares, min(self.least, other.least), self.whole and other.whole)


def worth_in_rows(problem: Problem) -> float:
    """The total weight, over the factor by which weights inflate the noise in the gradient. With --weight, one pass.

    Counts stand for repeated rows and inflate nothing. Sampling weights and class weights bring no new rows.
    """
    squares = problem.data.class_totals
    if problem.options.weight is not None:
        weights = problem.data.blocks.reduce(partial(Weights.of, len(squares)))
        if not (weights.whole and (weights.least <= LIGHT_WEIGHT or problem.data.moments.rows < MANY_ROWS)):
            squares = weights.squares
    residuals = (1 - problem.class_totals / problem.weight) ** 2
    return problem.weight * float(residuals @ problem.class_totals / (residuals @ (problem.class_weights**2 * squares)))
