"""Evaluation in one pass: sums and sketches that merge, and the metrics that follow from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lr_spark.core.block import Block
from lr_spark.core.matrix import Array
from lr_spark.model.fitted import FittedModel
from lr_spark.model.sketch import Ranking, Sketch

CALIBRATION_BINS = 10
SCORE_GRID = 2.0**30  # equal rows in different blocks differ by rounding, and must still tie


@dataclass
class Tally:
    rows: int
    loss: float
    squared_error: float
    confusion: Array  # actual × predicted
    calibration: Array  # weight, predicted and observed × bins
    sketches: list[Sketch]  # of the positives, then the negatives, for each row of coefficients

    @staticmethod
    def empty(model: FittedModel) -> "Tally":
        classes, rows = len(model.encoding.classes.names), len(model.coefficients)
        sketches = [Sketch(min(2**15, 2**19 // rows), [(np.zeros(0), None)]) for _ in range(2 * rows)]
        return Tally(0, 0.0, 0.0, np.zeros((classes, classes)), np.zeros((3, CALIBRATION_BINS)), sketches)

    def merge(self, other: "Tally") -> "Tally":
        self.rows += other.rows
        self.loss += other.loss
        self.squared_error += other.squared_error
        self.confusion += other.confusion
        self.calibration += other.calibration
        self.sketches = [mine.merge(theirs) for mine, theirs in zip(self.sketches, other.sketches, strict=True)]
        return self

    def add(self, model: FittedModel, margins: Array, labels: Array, weights: Array | None) -> None:
        classes, rows = len(self.confusion), np.arange(len(labels))
        mass = np.ones(len(labels)) if weights is None else weights
        predicted, logs = model.predicted(margins), model.log_probabilities(margins)
        probabilities = np.exp(logs)
        self.rows += len(labels)
        self.loss -= mass @ logs[labels, rows]
        self.confusion += np.bincount(labels * np.intp(classes) + predicted, weights, classes**2).reshape(classes, -1)
        if model.binary:
            positive = model.encoding.classes.positive or 0
            scores, members = margins, [labels == positive]
            claimed, happened = probabilities[positive], members[0]
            self.squared_error += mass @ (claimed - happened) ** 2
        else:
            scores, members = logs - np.log1p(-probabilities.clip(max=1 - 1e-16)), [labels == k for k in range(classes)]
            claimed, happened = probabilities[predicted, rows], predicted == labels
            self.squared_error += mass @ ((probabilities - members) ** 2).sum(axis=0)
        bins = np.minimum((claimed * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
        self.calibration += [np.bincount(bins, w, CALIBRATION_BINS) for w in (mass, mass * claimed, mass * happened)]
        for row, (score, member) in enumerate(zip(np.rint(scores * SCORE_GRID) / SCORE_GRID, members, strict=True)):
            for index, chosen in ((2 * row, member), (2 * row + 1, ~member)):
                piece = (score.compress(chosen), None if weights is None else weights.compress(chosen))
                self.sketches[index] = self.sketches[index].merge(Sketch(self.sketches[index].bins, [piece]))

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Of a tally that is complete."""
        return [Ranking.of(*self.sketches[index : index + 2]) for index in range(0, len(self.sketches), 2)]


def tally_blocks(model: FittedModel, blocks: Iterable[Block]) -> Tally:
    tally = Tally.empty(model)
    for block in blocks:
        assert block.labels is not None
        tally.add(model, block.margins(model.coefficients), block.labels, block.weights)
    return tally


def metrics_of(model: FittedModel, tally: Tally) -> dict[str, Any]:
    """With several classes the headline precision, recall, F1 and areas are means over the classes that occur."""
    confusion, names = tally.confusion, model.encoding.classes.names
    weight, hits, actual, called = confusion.sum(), confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    per_class: dict[str, dict[str, Any]] = {}
    for name, ranking in zip(model.row_classes, tally.rankings, strict=True):
        k = names.index(name)
        per_class[name] = {
            "precision": float(hits[k] / (called[k] or 1)),
            "recall": float(hits[k] / (actual[k] or 1)),
            "f1": float(2 * hits[k] / (actual[k] + called[k] or 1)),
            **ranking.areas(),
            "support": float(actual[k]),
        }
    seen = [own for name, own in per_class.items() if model.binary or (actual + called)[names.index(name)]]
    headline = {}
    for metric in ("precision", "recall", "f1", "auc_roc", "auc_pr", "ks"):
        values = [own[metric] for own in seen if own[metric] is not None]
        headline[metric] = float(np.mean(values)) if values else None
    extra = {"positive_class": model.row_classes[0], "threshold": model.threshold}
    return {
        "rows": tally.rows,
        "weight": float(weight),
        "log_loss": float(tally.loss / weight),
        "accuracy": float(hits.sum() / weight),
        **headline,
        "brier": float(tally.squared_error / weight),
        **(extra if model.binary else {"per_class": per_class}),
        "classes": list(names),
        "confusion_matrix": confusion.tolist(),
        "calibration": [
            {"weight": mass, "predicted": claimed / mass, "observed": happened / mass}
            for mass, claimed, happened in tally.calibration.T.tolist()
            if mass
        ],
    }
