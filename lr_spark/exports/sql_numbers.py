"""SQL that reads numbers and booleans as `features.scalars` does: a double, or NULL where the cell is missing."""

from typing import Any

from lr_spark.exports.dialects import Dialect, case, number
from lr_spark.exports.effects import null_numbers
from lr_spark.exports.sql_cells import is_missing, trimmed
from lr_spark.features.shapes import GROUPING


def read_numbers(dialect: Dialect, names: list[str], spelling: dict[str, Any]) -> str:
    cells = dialect.array((_cell(dialect, name) for name in names), ",\n    ")
    # The engine's own cast serves, except for text in which a point is no decimal mark.
    is_cast = "(cell_).number IS NOT NULL" + (" AND (cell_).text IS NULL" if spelling.get("decimal") == "," else "")
    is_null = " OR ".join(["isnan((cell_).number)", *(f"(cell_).number = {number(n)}" for n in null_numbers(spelling))])
    parsed = dialect.let("text_", trimmed(dialect, "(cell_).text"), _from_text(dialect, "text_", spelling))
    return dialect.each(cells, "cell_", case([(is_cast, case([(is_null, "NULL")], "(cell_).number"))], parsed))


def _cell(dialect: Dialect, name: str) -> str:
    """A typed column is never printed: that would be slow, and would round a float."""
    column = dialect.name(name)
    text = f"CASE WHEN {dialect.is_text.format(column)} THEN CAST({column} AS STRING) END"
    return dialect.struct(number=f"try_cast({column} AS DOUBLE)", text=text)


def _from_text(dialect: Dialect, text: str, spelling: dict[str, Any]) -> str:
    group, mark = (r"\.", ",") if spelling.get("decimal") == "," else (",", ".")
    plain = dialect.replaced(text, rf"(?:{group}|{GROUPING})(\d{{3}})", "$1")
    value = f"try_cast(replace(replace({plain}, '{mark}', '.'), '−', '-') AS DOUBLE)"
    has_other_mark = dialect.match(text, rf"{group}(?:\d{{0,2}}(?:\D|$)|\d{{4}})")
    refusal = dialect.refusal("this cannot be read as a number", text)
    return case(
        [
            (is_missing(dialect, text, spelling), "NULL"),
            (f"lower({text}) = 'true'", "1e0"),
            (f"lower({text}) = 'false'", "0e0"),
            (has_other_mark, refusal),
        ],
        f"coalesce({value}, {refusal})",
    )
