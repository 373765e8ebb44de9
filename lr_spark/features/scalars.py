"""Numbers, booleans and dates, typed or in text, as float64 with NaN for missing."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError, first_line
from lr_spark.features.columns import Column, Kind, is_text, kind_of_type
from lr_spark.features.levels import dictionary_of
from lr_spark.features.shapes import GROUPING, Census, Shape, classify, matches, readable
from lr_spark.options import CellOptions

TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
FLOAT64 = pa.float64()


def to_floats(cells: pa.Array, column: Column, spelling: CellOptions) -> tuple[Array, Census | None]:
    """Text also gives its census. Cells that cannot be read become NaN, and the census shows them."""
    data_type = cells.type
    if data_type == FLOAT64 and column.kind is not Kind.DATE:
        return _without_null_values(cells.to_numpy(zero_copy_only=False), spelling), None
    if is_text(data_type):
        return _plain_numbers(cells, column, spelling) or _parsed(cells, column, spelling)
    if pa.types.is_dictionary(data_type):
        return to_floats(cells.dictionary_decode(), column, spelling)
    found = kind_of_type(data_type)
    if found is None or not found.is_scalar or (found is Kind.DATE) != (column.kind is Kind.DATE):
        raise InputError(f"Column {column.name!r} holds {data_type} where a {column.kind} is needed. Convert it.")
    if found is Kind.DATE:
        return _days(cells), None
    return _without_null_values(cells.cast(FLOAT64, safe=False).to_numpy(zero_copy_only=False), spelling), None


def stray_error(column: Column, census: Census, spelling: CellOptions) -> InputError | None:
    if (shape := census.stray(column.kind, spelling)) is None:
        return None
    if shape is Shape.OTHER_DATE and column.kind is Kind.DATE:
        remedy = "Give the spelling with --date-format, such as %d/%m/%Y, or use --categorical or --exclude"
    elif shape in (Shape.POINT, Shape.COMMA) and column.kind is Kind.NUMBER:
        remedy = "Set --decimal, give all numbers the same decimal mark, or use --categorical or --exclude"
    else:
        remedy = "Correct it, declare it missing with --null-value, or use --categorical or --exclude"
    value = census.examples[shape]
    return InputError(f"Column {column.name!r} holds {column.kind}s, but {value!r} cannot be read as one. {remedy}.")


def _without_null_values(values: Array, spelling: CellOptions) -> Array:
    for token in spelling.null_value:
        with suppress(ValueError):
            values = np.where(values == float(token), np.nan, values)
    return values


def _days(cells: pa.Array) -> Array:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    ticks = cells.cast(pa.int64()).cast(FLOAT64, safe=False).to_numpy(zero_copy_only=False)
    return ticks / TICKS_A_DAY[cells.type.unit]


def _plain_numbers(cells: pa.Array, column: Column, spelling: CellOptions) -> tuple[Array, Census] | None:
    """The usual case, without a look at each cell's shape."""
    if column.kind is not Kind.NUMBER or spelling.decimal == ",":
        return None
    try:
        cells[:200].cast(FLOAT64)  # Arrow is slow to fail on a whole column
        values = _without_null_values(cells.cast(FLOAT64).to_numpy(zero_copy_only=False), spelling)
    except pa.ArrowInvalid:
        return None
    shape = Shape.POINT if (np.floor(values) < values).any() else Shape.WHOLE
    return values, Census(Counter({shape: int(np.count_nonzero(values == values))}))


def _parsed(cells: pa.Array, column: Column, spelling: CellOptions) -> tuple[Array, Census]:
    codes, text = dictionary_of(cells)
    shapes, values = classify(text, spelling), np.full(len(text), np.nan)
    for shape in readable(column.kind, spelling).intersection(np.unique(shapes)):
        chosen = np.flatnonzero(shapes == shape)
        try:
            values[chosen] = _converted(text.take(chosen), Shape(shape), spelling)
        except pa.ArrowInvalid as error:
            raise InputError(f"Column {column.name!r}: {first_line(error)}. Correct it or use --null-value.") from None
    return values[codes], Census.of(text, shapes, np.bincount(codes, minlength=len(text)))


def _converted(text: pa.Array, shape: Shape, spelling: CellOptions) -> Array:
    if shape is Shape.BOOLEAN:
        return matches(text, "true")
    if shape is Shape.GIVEN_DATE:
        return _days(pc.strptime(text, spelling.date_format, "us"))
    if shape is Shape.ISO_DATE:
        for pattern, replacement in (
            (r"(\.\d{6})\d+", r"\1"),
            (r" ?(UTC|Z)$", ""),
            (r" ([+-])", r"\1"),
            (r"^(.{10})$", r"\1T00:00"),
            (r"^(.{10}[^+-]+)$", r"\1Z"),
        ):
            text = pc.replace_substring_regex(pc.utf8_upper(text), pattern, replacement)
        return _days(text.cast(pa.timestamp("us", "UTC")))
    group, mark = (r"\.", ",") if spelling.decimal == "," else (",", ".")
    text = pc.replace_substring_regex(text, rf"^\+|{group}|{GROUPING}", "")
    return pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-").cast(FLOAT64).to_numpy()
