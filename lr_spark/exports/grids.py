"""A cross as plain tables. Shared by SQL and ONNX.

Each axis turns its column's slot into a number. Their sum is the *key* of the row's cell, which is looked up in a list.
A number's slot is 0 if it is missing, or else its bin's number from 1. For a category's, see `slot_places`.
"""

import math
from dataclasses import dataclass

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.exports.effects import coefficients_of, refusal, slot_places
from lr_spark.model.fitted import FittedModel
from lr_spark.terms.axes import Axis, BagAxis, BinAxis, LevelAxis
from lr_spark.terms.category import Category
from lr_spark.terms.cross import Cross, HashedCross

LARGEST_KEY = 2**53  # a double holds every whole number up to here


@dataclass(frozen=True)
class GridAxis:
    column: str
    edges: Array | None  # of a number's bins
    key_parts: Array  # of each slot; 0 for one that is in no listed cell


@dataclass(frozen=True)
class Grid:
    axes: list[GridAxis]
    keys: Array  # of the cells that add something
    effects: Array  # a row of zeros for all other cells, then one for each key; a column for each class


def grids_of(model: FittedModel, target: str) -> list[Grid]:
    crosses = model.encoding.of_sort(Cross).values()
    return [_grid(model, cross, target) for cross in crosses if coefficients_of(model, cross).any()]


def _grid(model: FittedModel, cross: Cross, target: str) -> Grid:
    if any(isinstance(axis, BagAxis) for axis in cross.axes):
        raise refusal(target, cross, "it crosses words or tags")
    if isinstance(cross, HashedCross):
        raise refusal(target, cross, "it is hashed")
    effects = coefficients_of(model, cross)[cross.cell_places]
    used = effects.any(axis=1)
    cells, effects = cross.cells[:, used], effects[used]
    if math.prod(len(np.unique(codes)) + 1 for codes in cells) > LARGEST_KEY:
        raise refusal(target, cross, "its columns have too many combinations")
    axes, keys, stride = [], np.zeros(len(effects), np.int64), 1
    for axis, codes in zip(cross.axes, cells, strict=True):
        occurring = np.unique(codes)
        parts = np.zeros(axis.size + 1, np.int64)  # the last is for the code -1
        parts[occurring] = stride * np.arange(1, len(occurring) + 1)
        edges = axis.bins.edges if isinstance(axis, BinAxis) else None
        axes.append(GridAxis(axis.term.name, edges, parts[_slot_codes(model, axis)]))
        keys, stride = keys + parts[codes], stride * (len(occurring) + 1)
    return Grid(axes, keys, np.pad(effects, ((1, 0), (0, 0))))


def _slot_codes(model: FittedModel, axis: Axis) -> Array:
    """-1 for a slot that has no code on the axis."""
    if isinstance(axis, BinAxis):
        return np.append(axis.bins.size if axis.term.has_missing else -1, np.arange(axis.bins.size))
    column = model.encoding.by_name[axis.term.name]  # unlike the axis' own, it lists the aliases
    assert isinstance(axis, LevelAxis) and isinstance(column, Category)
    places = slot_places(column)
    if axis.chosen is None:
        return places
    codes = np.append(np.full(column.width, len(axis.chosen)), -1)
    codes[axis.chosen] = np.arange(len(axis.chosen))
    return codes[places]
