"""SQL for what the cells of several kinds share: padding, and the words for a missing value."""

from typing import Any

from lr_spark.exports.characters import whitespace
from lr_spark.exports.dialects import Dialect, one_of
from lr_spark.features.parsing import FULL_WIDTH
from lr_spark.features.shapes import MISSING_SCALARS


def is_missing(dialect: Dialect, text: str, file_options: dict[str, Any]) -> str:
    """Of trimmed text among numbers, booleans or dates."""
    tokens = (dialect.text(token.strip()) for token in (*MISSING_SCALARS, *file_options.get("null_value", ())))
    return f"lower({text}) IN ({', '.join(f'lower({token})' for token in tokens)})"


def scalar_text(dialect: Dialect, text: str) -> str:
    """Trimmed, and with full-width characters as ASCII."""
    wide, narrow = (dialect.text("".join(map(chr, codes))) for codes in (FULL_WIDTH, FULL_WIDTH.values()))
    return f"translate({trimmed(dialect, text)}, {wide}, {narrow})"


def trimmed(dialect: Dialect, text: str) -> str:
    """NULL becomes empty."""
    space = one_of(whitespace())
    return dialect.replaced(f"coalesce({text}, '')", rf"^{space}+|{space}+\z")
