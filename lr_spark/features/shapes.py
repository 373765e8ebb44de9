"""What the cells of a text column look like: the evidence from which its kind and decimal mark are decided."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lr_spark.core.matrix import Array
from lr_spark.features.columns import Kind
from lr_spark.features.names import shortened
from lr_spark.options import CellOptions

MISSING_TOKENS = ("", "nan", "na", "n/a", "null", "?")  # among numbers and labels, in any letter case
GROUPING = "[ '’\u00a0\u202f]"


class Shape(IntEnum):
    MISSING = 0
    WHOLE = 1
    POINT_AND_THREE = 2  # 1.234 reads two ways
    COMMA_AND_THREE = 3
    POINT = 4
    COMMA = 5
    ISO_DATE = 6
    GIVEN_DATE = 7
    OTHER_DATE = 8
    BOOLEAN = 9
    DECORATED = 10  # $12, 45%, (3)
    TEXT = 11


def _number(mark: str, group: str) -> str:
    whole = rf"(\d+|\d{{1,3}}(({group}|{GROUPING})\d{{3}})+)"
    return rf"[-+−]?({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?"


_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATES = (
    r"\d\d?[/.-]\d\d?[/.-](\d{4}|\d\d)",
    r"\d{4}[/.-]\d\d?[/.-]\d\d?",
    rf"\d\d?(st|nd|rd|th|\.)?[ /-]?{_MONTH},?[ /-]?(\d{{4}}|\d\d)",
    rf"{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}",
)
_PATTERNS = {
    Shape.WHOLE: rf"[-+−]?(\d+(e[-+]?\d+)?|\d{{1,3}}({GROUPING}\d{{3}})+|inf|infinity)",
    Shape.POINT_AND_THREE: r"[-+−]?[1-9]\d{0,2}\.\d{3}",
    Shape.COMMA_AND_THREE: r"[-+−]?[1-9]\d{0,2},\d{3}",
    Shape.POINT: _number(r"\.", ","),
    Shape.COMMA: _number(",", r"\."),
    Shape.ISO_DATE: r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d(\.\d+)?)?( ?(z|utc|[+-]\d\d(:?\d\d)?))?)?",
    Shape.OTHER_DATE: rf"([a-z]{{3,9}},? )?({'|'.join(_DATES)})(,?[t ]\d\d?:\d\d.*)?",
    Shape.BOOLEAN: "true|false",
    Shape.DECORATED: r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+\s?[$€£¥%]|\([$€£¥]?[\d.,]+\)|[\d.,]+-",
}
_ANY_PATTERN = "|".join(f"({pattern})" for pattern in _PATTERNS.values())

_EITHER_MARK = {Shape.WHOLE, Shape.POINT_AND_THREE, Shape.COMMA_AND_THREE}
LOOKS_LIKE = {
    Kind.NUMBER: _EITHER_MARK | {Shape.POINT, Shape.COMMA, Shape.DECORATED},
    Kind.DATE: {Shape.ISO_DATE, Shape.GIVEN_DATE, Shape.OTHER_DATE},
    Kind.BOOLEAN: {Shape.BOOLEAN},
}


def readable(kind: Kind, spelling: CellOptions) -> set[Shape]:
    if kind is Kind.DATE:
        return {Shape.ISO_DATE, Shape.GIVEN_DATE}
    numbers = _EITHER_MARK | {Shape.COMMA if spelling.decimal == "," else Shape.POINT}
    return numbers | {Shape.BOOLEAN} if kind is Kind.BOOLEAN else numbers


def matches(text: pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def classify(text: pa.Array, spelling: CellOptions) -> Array:
    """The shape of each trimmed value."""
    shapes = np.full(len(text), Shape.TEXT, np.int8)
    rest = np.flatnonzero(matches(text, _ANY_PATTERN))
    for shape, pattern in _PATTERNS.items():
        found = matches(text.take(rest), pattern)
        shapes[rest[found]] = shape
        rest = rest[~found]
        if not len(rest):
            break
    if spelling.date_format:
        parsed = pc.strptime(text, spelling.date_format, "us", error_is_null=True)
        shapes[parsed.is_valid().to_numpy(zero_copy_only=False)] = Shape.GIVEN_DATE
    tokens = pa.array([*MISSING_TOKENS, *(token.strip().lower() for token in spelling.null_value)])
    shapes[pc.is_in(pc.utf8_lower(text).fill_null(""), tokens).to_numpy(zero_copy_only=False)] = Shape.MISSING
    return shapes


@dataclass
class Census:
    """Cells of each shape, and an example of each."""

    cells: Counter[Shape] = field(default_factory=Counter)
    examples: dict[Shape, str] = field(default_factory=dict)

    @staticmethod
    def of(text: pa.Array, shapes: Array, counts: Array) -> "Census":
        census = Census()
        for shape in set(np.unique(shapes)) - {Shape.MISSING}:
            census.cells[Shape(shape)] = int(counts[shapes == shape].sum())
            census.examples[Shape(shape)] = shortened(text[int(np.argmax(shapes == shape))].as_py())
        return census

    def merge(self, other: "Census") -> "Census":
        return Census(self.cells + other.cells, other.examples | self.examples)

    def count(self, shapes: set[Shape]) -> int:
        return sum(self.cells[shape] for shape in shapes)

    def mostly(self, kind: Kind) -> bool:
        return 2 * self.count(LOOKS_LIKE[kind]) > self.cells.total()

    def stray(self, kind: Kind, spelling: CellOptions) -> Shape | None:
        return max(set(+self.cells) - readable(kind, spelling), default=None)
