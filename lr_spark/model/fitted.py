"""A fitted model, and the table that shows it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from lr_spark.core.matrix import Array
from lr_spark.features.encoding import EncodedColumn, Encoding
from lr_spark.model.table import INTERCEPT


@dataclass(frozen=True)
class FittedModel:
    encoding: Encoding
    coefficients: Array  # one row a class, or one in all for two classes; the intercept is the last column
    one_vs_rest: bool
    threshold: float
    roles: dict[str, str]  # the label, weight and offset columns
    spelling: dict[str, Any]  # the options that say how the training file was written
    summary: dict[str, Any]
    statistics: dict[str, Array] = field(default_factory=dict)  # shaped like the coefficients; NaN where there is none

    @property
    def binary(self) -> bool:
        return len(self.coefficients) == 1

    @property
    def row_classes(self) -> list[str]:
        classes = self.encoding.classes
        return [classes.names[classes.positive or 0]] if self.binary else list(classes.names)

    def log_probabilities(self, margins: Array) -> Array:
        """Classes × rows, in sorted class order."""
        if self.binary:
            return special.log_expit(
                np.concatenate([-margins, margins] if self.encoding.classes.positive else [margins, -margins])
            )
        return special.log_softmax(special.log_expit(margins) if self.one_vs_rest else margins, axis=0)

    def predicted(self, margins: Array) -> Array:
        """Each row's class number."""
        if not self.binary:
            return margins.argmax(axis=0)
        return ((margins[0] > special.logit(self.threshold)) == bool(self.encoding.classes.positive)).astype(np.intp)

    def table(self) -> pa.Table:
        """Class by class: the intercept, then each column's features. A pooled level has a row of its own."""
        pieces = []
        for row in range(len(self.coefficients)):
            names = {
                "feature": pa.array([INTERCEPT]),
                "column": pa.nulls(1, pa.string()),
                "level": pa.nulls(1, pa.string()),
            }
            pieces.append(self._rows(row, np.array([-1]), names))
            pieces.extend(self._column_rows(row, column) for column in self.encoding.columns)
        columns = {name: pa.concat_arrays([piece[name] for piece in pieces]) for name in pieces[0]}
        return pa.table(columns)

    def _column_rows(self, row: int, column: EncodedColumn) -> dict[str, pa.Array]:
        span, places = self.encoding.span(column), np.arange(column.width)
        if column.kind.is_vector:
            places = np.flatnonzero(self.coefficients[row, span])
        levels = column.level_names(places)
        if column.pools:
            pooled = np.full(len(column.levels), column.size)
            places = np.append(np.minimum(np.arange(len(pooled)), pooled), places[column.size + 1 :])
            levels = pa.concat_arrays([column.levels, levels[column.size + 1 :]])
        names = {
            "feature": column.feature_names(places),
            "column": pa.repeat(column.name, len(places)),
            "level": levels,
        }
        return self._rows(row, span.start + places, names)

    def _rows(self, row: int, features: Array, names: dict[str, Any]) -> dict[str, pa.Array]:
        numbers = {"coefficient": self.coefficients, **self.statistics}
        return {
            **names,
            "class": pa.repeat(self.row_classes[row], len(features)),
            **{name: pa.array(matrix[row, features], from_pandas=True) for name, matrix in numbers.items()},
        }
