"""Which columns a --cross names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lr_spark.errors import InputError
from lr_spark.features.names import Names, listed

REMEDY = "Correct --cross."


@dataclass(frozen=True)
class Crossing:
    """A cross as it was asked for."""

    columns: tuple[str, ...]
    hashed: bool


def crossed_columns(text: str, names: Names) -> tuple[str, ...]:
    r"""A colon belongs to a column's name where no other reading is possible, and always if it is written \:."""
    pieces = [piece.replace("\\:", ":") for piece in re.split(r"(?<!\\):", text)]
    readings = [reading for reading in _readings(pieces, names) if len(reading) > 1]
    if len(readings) > 1:
        raise InputError(
            f"--cross {text!r} could mean {listed(readings[0])} or else {listed(readings[1])}. "
            "Write a colon that belongs to a name as \\:."
        )
    if not readings:
        if len(pieces) > 1 and names.find(":".join(pieces)) is None:
            names.require_all(pieces, REMEDY)
        raise InputError(f"--cross takes two or more columns with colons between them, such as a:b, not {text!r}.")
    if len(set(readings[0])) < len(readings[0]):
        raise InputError(f"--cross {text!r} names a column twice. For a non-linear effect of one column use --curve.")
    return readings[0]


def _readings(pieces: list[str], names: Names) -> Iterator[tuple[str, ...]]:
    if not pieces:
        yield ()
    for count in range(1, len(pieces) + 1):
        if (first := names.find(":".join(pieces[:count]))) is not None:
            yield from ((first, *rest) for rest in _readings(pieces[count:], names))
