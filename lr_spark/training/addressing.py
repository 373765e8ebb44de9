"""Find features by the names that users and earlier models give them."""

import re

import numpy as np
import pyarrow as pa

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.features.encoding import EncodedColumn, Encoding
from lr_spark.features.levels import MISSING_LEVEL, RARE_LEVEL
from lr_spark.features.names import Names
from lr_spark.model.fitted import FittedModel
from lr_spark.model.table import INTERCEPT
from lr_spark.options import flag, numeric_assignments

BOUNDS = ("lower_bound", "upper_bound")


def level_feature(encoding: Encoding, column: EncodedColumn, level: str) -> int | None:
    place = -1
    if level == MISSING_LEVEL and column.has_missing:
        place = column.width - 1
    elif level == RARE_LEVEL and column.pools:
        place = column.size
    elif column.kind.is_vector:
        place = int(level) if level.isdecimal() and int(level) < column.size else -1
    elif column.kind.has_levels:
        place = int(encoding.places_of(column, pa.array([level]))[0])
    return None if place < 0 else encoding.starts[column.name] + place


def features_named(encoding: Encoding, name: str, option: str) -> slice | int:
    """All of a column's features, or one such as plan=basic, vec[3] or (intercept).

    A bound on a number is in that number's units, so it does not reach the (missing) indicator.
    """
    if name == INTERCEPT:
        return encoding.width
    names = Names(list(encoding.by_name), "The model")
    if (whole := names.find(name)) is not None:
        column = encoding.by_name[whole]
        return encoding.starts[whole] if option in BOUNDS and column.kind.is_scalar else encoding.span(column)
    for mark in re.finditer(r"[=\[]", name):
        if (owner := names.find(name[: mark.start()])) is not None:
            level = name[mark.end() :].removesuffix("]" if mark.group() == "[" else "")
            if (feature := level_feature(encoding, encoding.by_name[owner], level)) is not None:
                return feature
    raise InputError(f"{flag(option)} names {name!r}, which is no column or feature of the model. See --dry-run.")


def per_feature(encoding: Encoding, option: str, items: tuple[str, ...], default: float) -> Array:
    values = np.full(encoding.width + 1, default)
    for name, value in numeric_assignments(option, items).items():
        values[features_named(encoding, name, option)] = value
    return values


def carried_over(earlier: FittedModel, encoding: Encoding, row_classes: list[str]) -> Array:
    """An earlier model's coefficients on this encoding's features; 0 for new levels, columns and classes."""
    old, source = earlier.encoding, np.full(encoding.width + 1, -1)
    source[-1] = old.width
    names = Names(list(old.by_name))
    for column in encoding.columns:
        before = old.by_name.get(names.find(column.name) or "")
        if before is None or (before.kind != column.kind and not (before.kind.is_vector and column.kind.is_vector)):
            continue
        places = np.arange(column.width)
        if column.kind.has_levels:
            places[: column.size] = old.places_of(before, column.levels[: column.size])
            places[column.size :] = before.size if before.pools else -1
        else:
            places[before.size :] = -1
        if column.has_missing:
            places[-1] = before.width - 1 if before.has_missing else -1
        source[encoding.span(column)] = np.where(places < 0, -1, places + old.starts[before.name])
    coefficients = np.zeros((len(row_classes), encoding.width + 1))
    for row, name in enumerate(row_classes):
        index = old.classes.index(name)
        if index is not None and earlier.binary == (len(row_classes) == 1):
            flipped = earlier.binary and index != old.classes.positive
            own = earlier.coefficients[0 if earlier.binary else index]
            coefficients[row] = np.where(source < 0, 0, -own[source] if flipped else own[source])
    return coefficients
