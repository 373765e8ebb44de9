"""SQL that reads dates as `features.scalars` does: days since 1970 in UTC, or NULL where the cell is missing."""

import re
from typing import Any

from lr_spark.errors import InputError
from lr_spark.exports.dialects import Dialect, case
from lr_spark.exports.sql_cells import is_missing, trimmed

MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september", "october"]
MONTHS += ["november", "december"]
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
ISO_DATE_LENGTH = len("2000-01-01")

# The engines' own date parsers are stricter than strptime and pick other centuries, so patterns do the work.
SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "D": "%m/%d/%y", "R": "%H:%M", "r": "%I:%M:%S %p", "n": " ", "t": " "}
SHORTHANDS |= {"e": "%d", "k": "%H", "l": "%I", "B": "%b", "h": "%b", "A": "%a"}
DIRECTIVES = {
    "Y": r"\s*(\d{1,4})",
    "y": r"\s*(\d\d?)",
    "m": r"\s*(1[0-2]|0?[1-9])",
    "b": f"({'|'.join([*MONTHS, *(name[:3] for name in MONTHS)])})",
    "d": r"\s*(3[01]|[12]\d|0?[1-9])",
    "a": f"({'|'.join([*WEEKDAYS, *(name[:3] for name in WEEKDAYS)])})",
    "H": r"\s*(2[0-3]|[01]?\d)",
    "I": r"\s*(1[0-2]|0?[1-9])",
    "p": "(am|pm)",
    "M": r"\s*([0-5]?\d)",
    "S": r"\s*(6[01]|[0-5]?\d)",
    "z": r"\s*(z|[+-]\d\d(?::?\d\d)?)",
}
FIRST_SHORT_YEAR = 1969  # of the hundred years that %y can mean
DEFAULT_YEAR = 1900


def read_dates(dialect: Dialect, names: list[str], spelling: dict[str, Any]) -> str:
    branches = [(is_missing(dialect, "text_", spelling), "NULL")]
    if date_format := spelling.get("date_format"):
        branches.append(_in_format(dialect, "text_", date_format))
    whole_days = dialect.days.format("try_cast(text_ AS DATE)")
    iso = case([(f"length(text_) = {ISO_DATE_LENGTH}", whole_days)], f"{microseconds(dialect, 'text_')} / 86400e6")
    days = case(branches, f"coalesce({iso}, {dialect.refusal('this cannot be read as a date', 'text_')})")
    parsed = dialect.let("text_", trimmed(dialect, "(cell_).text"), days)
    cells = dialect.array((_cell(dialect, name) for name in names), ",\n    ")
    return dialect.each(cells, "cell_", f"coalesce((cell_).days, {parsed})")


def _cell(dialect: Dialect, name: str) -> str:
    column = dialect.name(name)
    text = f"CASE WHEN NOT {dialect.is_dated.format(column)} THEN CAST({column} AS STRING) END"
    return dialect.struct(days=dialect.typed_days.format(column), text=text)


def microseconds(dialect: Dialect, text: str) -> str:
    """Since 1970, of an ISO date with a time. It gets seconds and a zone, so that the session's zone has no say."""
    text = dialect.replaced(f"upper({text})", r" ?(?:UTC|Z)$| ([+-])", "$1")
    text = dialect.replaced(text, r"^(.{16})([+-]|$)", "$1:00$2")
    return dialect.microseconds.format(dialect.replaced(text, r"^(.{10}[^+-]+)$", "$1Z"))


def _in_format(dialect: Dialect, text: str, date_format: str) -> tuple[str, str]:
    """Whether the text is spelled in this strptime format, and its days if so."""
    pattern, letters = _pattern(date_format)
    fields = {letter: f"lower({dialect.group(text, pattern, group)})" for group, letter in enumerate(letters, 1)}
    return dialect.match(text, pattern), f"{_whole_days(dialect, fields)} + ({_seconds(fields)}) / 86400e0"


def _pattern(date_format: str) -> tuple[str, list[str]]:
    """A regular expression, and the directive of each of its groups."""
    expanded = re.sub("%(.)", lambda found: SHORTHANDS.get(found[1], found[0]), date_format)
    pattern, letters = "", []
    for directive, literal in re.findall("%([^%])|%?(.)", expanded, re.DOTALL):
        if not directive:
            pattern += r"\s*" if literal.isspace() else re.escape(literal)
        elif directive in DIRECTIVES:
            pattern += DIRECTIVES[directive]
            letters.append(directive)
        else:
            raise InputError(
                f"SQL cannot read %{directive} in --date-format. Convert the dates and retrain, or use ONNX."
            )
    return f"(?i)^{pattern}$", letters


def _integer(fields: dict[str, str], letter: str, default: int) -> str:
    return f"CAST({fields[letter]} AS INT)" if letter in fields else str(default)


def _whole_days(dialect: Dialect, fields: dict[str, str]) -> str:
    year, month = _integer(fields, "Y", DEFAULT_YEAR), _integer(fields, "m", 1)
    if "y" in fields:
        year = f"{FIRST_SHORT_YEAR} + ({_integer(fields, 'y', 0)} + {-FIRST_SHORT_YEAR % 100}) % 100"
    if "b" in fields:
        month = dialect.position.format(dialect.texts(name[:3] for name in MONTHS), f"left({fields['b']}, 3)")
    return f"{dialect.days.format(f'make_date({year}, {month}, 1)')} + {_integer(fields, 'd', 1)} - 1"


def _seconds(fields: dict[str, str]) -> str:
    hour = _integer(fields, "H", 0)
    if "I" in fields:
        afternoon = case([(f"{fields['p']} = 'pm'", "12")], "0") if "p" in fields else "0"
        hour = f"({_integer(fields, 'I', 0)} % 12 + {afternoon})"
    seconds = f"3600 * {hour} + 60 * {_integer(fields, 'M', 0)} + {_integer(fields, 'S', 0)}"
    if "z" not in fields:
        return seconds
    zone = f"CAST(rpad(replace(replace({fields['z']}, 'z', '+'), ':', ''), 5, '0') AS INT)"  # as ±hhmm
    return f"{seconds} - 36 * {zone} - 24 * ({zone} % 100)"
