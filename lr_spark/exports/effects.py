"""Which cells are missing, and what a cell adds to the margins. Shared by SQL and ONNX."""

from contextlib import suppress
from typing import Any

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.features.encoding import EncodedColumn
from lr_spark.features.levels import MISSING_TEXT


def missing_texts(spelling: dict[str, Any]) -> list[str]:
    return [*MISSING_TEXT, *spelling.get("null_value", ())]


def null_numbers(spelling: dict[str, Any]) -> list[float]:
    """The null values that are numbers."""
    found = []
    for token in spelling.get("null_value", ()):
        with suppress(ValueError):
            found.append(float(token))
    return found


def missing_effect(column: EncodedColumn, own: Array) -> Array:
    """Of a scalar, in each class. `own` is the column's features × classes."""
    return own[0] * column.mean + (own[1] if column.has_missing else 0)


def level_effects(column: EncodedColumn, own: Array) -> Array:
    """In each class: a row for a missing cell, one for each level, and one for an unseen one."""
    nothing = np.zeros(own.shape[1])
    levels = own[column.level_places]
    return np.vstack([own[-1] if column.has_missing else nothing, levels, nothing])
