"""SQL that finds a number's bin, and each cross's cell."""

import math
from collections.abc import Mapping

from lr_spark.core.matrix import Array
from lr_spark.exports.dialects import Dialect, case
from lr_spark.exports.grids import Grid, GridAxis


def edge_array(dialect: Dialect, edges: Array) -> str:
    """No value is above the infinite edge at its end, which keeps the array from being empty."""
    return dialect.numbers([*edges, math.inf])


def bin_number(dialect: Dialect, edges: str, value: str) -> str:
    """From 0, which is also that of NULL."""
    return dialect.count.format(edges, "edge_", f"edge_ < {value}")


def cell_rows(
    dialect: Dialect, grids: list[Grid], values: str, indices: Mapping[str, int], slots: Mapping[str, Array]
) -> str:
    """For each grid, the row of its effects, or NULL for the first.

    The array `values` has each column at its index: a number, or a level's position among the listed `slots`.
    """
    value = dialect.entry.format("values_", "(axis_).source")
    binned = bin_number(dialect, "(axis_).edges", value)
    slot = case([(f"{value} IS NULL", "0"), ("(axis_).binned", f"1 + {binned}")], f"1 + CAST({value} AS INT)")
    key = dialect.total.format(dialect.each("axes_", "axis_", dialect.entry.format("(axis_).parts", slot)))
    keys = dialect.array((dialect.numbers(grid.keys) for grid in grids), ",\n    ")
    axes = (dialect.array(_axis(dialect, axis, indices, slots) for axis in grid.axes) for grid in grids)
    rows = dialect.each_indexed(dialect.array(axes, ",\n    "), "axes_", dialect.position.format(keys + "[i_]", key))
    return dialect.let("values_", values, rows)


def _axis(dialect: Dialect, axis: GridAxis, indices: Mapping[str, int], slots: Mapping[str, Array]) -> str:
    return dialect.struct(
        source=str(indices[axis.column]),
        binned=str(axis.edges is not None).lower(),
        edges=edge_array(dialect, axis.key_parts[:0] if axis.edges is None else axis.edges),
        parts=dialect.numbers(axis.key_parts[slots[axis.column]] if axis.edges is None else axis.key_parts),
    )
