"""The model as one SQL expression that gives the `probability` of `predict`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.features.columns import Kind
from lr_spark.features.encoding import EncodedColumn
from lr_spark.features.levels import MISSING_TEXT, keys_of
from lr_spark.features.shapes import MISSING_TOKENS
from lr_spark.model.fitted import FittedModel

MOST_TERMS = 20_000  # engines parse longer expressions slowly or not at all


@dataclass(frozen=True)
class Dialect:
    """Templates take the operands by position."""

    name: Callable[[str], str]
    text: Callable[[str], str]
    first_group: str
    seconds: str
    entry: str
    array: str
    mapped: str
    checksum: str | None


def _spark_name(name: str) -> str:
    if "${" in name:
        raise InputError(f"Spark SQL would substitute a variable in the column name {name!r}. Rename it and retrain.")
    return "`" + name.replace("`", "``") + "`"


DIALECTS = {
    "spark": Dialect(
        _spark_name,
        lambda text: "'" + re.sub(r"['\\$\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", text) + "'",
        "$1",
        "unix_micros(CASE WHEN typeof({0}) = 'timestamp' THEN CAST({0} AS TIMESTAMP)"
        " ELSE from_utc_timestamp(CAST({0} AS TIMESTAMP), current_timezone()) END) / 1e6",
        "{0}[{1}]",
        "array({0})",
        "transform({0}, m_ -> {1})",
        "CAST(crc32({0}) % {1} AS STRING)",
    ),
    "duckdb": Dialect(
        lambda name: '"' + name.replace('"', '""') + '"',
        lambda text: "'" + text.replace("'", "''") + "'",
        "\\1",
        "CASE WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE' THEN epoch(CAST({0} AS TIMESTAMPTZ))"
        " ELSE epoch(CAST({0} AS TIMESTAMP)) END",
        "{0}[{1} + 1]",
        "[{0}]",
        "list_transform({0}, lambda m_: {1})",
        None,
    ),
}


def sql_expression(model: FittedModel, dialect: Dialect) -> str:
    levels = sum(len(column.levels) for column in model.encoding.columns if column.pools)
    classes = len(model.coefficients)
    if (terms := (np.count_nonzero(model.coefficients) + levels * classes)) > MOST_TERMS:
        raise InputError(f"SQL takes {MOST_TERMS:,} terms; this model has {terms:,}. Use ONNX, or train with L1.")
    margins = [_margin(model, row, dialect) for row in model.coefficients]
    if model.binary:
        return _sigmoid(margins[0])
    # A lambda over a list of one item gives the margins a name, so that each is written once.
    entries = [dialect.entry.format("m_", k) for k in range(classes)]
    top = f"greatest({', '.join(entries)})"
    scores = [_sigmoid(entry) if model.one_vs_rest else f"exp({entry} - {top})" for entry in entries]
    shares = dialect.array.format(", ".join(f"{score} / {_sum(scores)}" for score in scores))
    listed = dialect.array.format(dialect.array.format(",\n".join(margins)))
    return dialect.entry.format(dialect.mapped.format(listed, shares), 0)


def _sigmoid(margin: str) -> str:
    return f"1e0 / (1e0 + exp(-{margin}))"


def _number(value: float) -> str:
    """An exponent makes it a double; 0.5 would be a decimal."""
    return repr(float(value)) + ("" if "e" in repr(float(value)) else "e0")


def _sum(terms: list[str]) -> str:
    """Balanced, because parsers limit the depth of an expression."""
    if len(terms) <= 16:
        return "(" + "\n + ".join(terms) + ")"
    return f"({_sum(terms[: len(terms) // 2])}\n + {_sum(terms[len(terms) // 2 :])})"


def _margin(model: FittedModel, row: Array, dialect: Dialect) -> str:
    terms = [_number(row[-1])]
    if "offset" in model.roles:
        terms.append(f"CAST({dialect.name(model.roles['offset'])} AS DOUBLE)")
    for column in model.encoding.columns:
        own = row[model.encoding.span(column)]
        if column.kind.is_vector:
            name = dialect.name(column.name)
            terms += [f"{_number(own[i])} * {dialect.entry.format(name, i)}" for i in np.flatnonzero(own)]
        elif own.any():
            terms.append((_scalar if column.kind.is_scalar else _category)(model, column, own, dialect))
    return _sum(terms)


def _trimmed(column: EncodedColumn, dialect: Dialect) -> str:
    return f"trim(CAST({dialect.name(column.name)} AS STRING))"


def _among(value: str, tokens: Iterable[str], dialect: Dialect) -> str:
    return f"coalesce({value}, '') IN ({', '.join(map(dialect.text, tokens))})"


def _scalar(model: FittedModel, column: EncodedColumn, own: Array, dialect: Dialect) -> str:
    name, tokens = dialect.name(column.name), [token.lower() for token in model.spelling.get("null_value", ())]
    for token in list(tokens):
        with suppress(ValueError):
            tokens.append(repr(float(token)))
    value = {
        Kind.NUMBER: f"CAST({name} AS DOUBLE)",
        Kind.BOOLEAN: f"CAST(CAST({name} AS BOOLEAN) AS INT)",
        Kind.DATE: f"({dialect.seconds.format(name)}) / 86400e0",
    }[column.kind]
    missing = _among(f"lower({_trimmed(column, dialect)})", [*MISSING_TOKENS, *tokens], dialect)
    filled = _number(own[0] * column.mean + (own[1] if column.has_missing else 0))
    return f"CASE WHEN {missing} THEN {filled} ELSE {_number(own[0])} * {value} END"


def _category(model: FittedModel, column: EncodedColumn, own: Array, dialect: Dialect) -> str:
    encoding, text = model.encoding, _trimmed(column, dialect)
    key = f"regexp_replace({text}, {dialect.text('^(-?[0-9]+)[.]0+$')}, {dialect.text(dialect.first_group)})"
    key = key if encoding.case_sensitive else f"lower({key})"
    if column.kind is Kind.HASHED:
        if dialect.checksum is None:
            raise InputError(f"Column {column.name!r} is hashed with CRC-32, which DuckDB lacks. Use --dialect spark.")
        key = dialect.checksum.format(key, 2**encoding.hash_bits)
    keys = keys_of(column.levels, encoding.case_sensitive).to_pylist()
    # SQL cannot normalise Unicode, so a level is listed both as its key and as training spelled it.
    spelled = (column.levels if encoding.case_sensitive else pc.utf8_lower(column.levels)).to_pylist()
    pairs = {level: own[min(place, column.size)] for names in (spelled, keys) for place, level in enumerate(names)}
    cases = "".join(
        f"\n    WHEN {dialect.text(level)} THEN {_number(value)}" for level, value in pairs.items() if value
    )
    missing = _among(text, [*MISSING_TEXT, *model.spelling.get("null_value", ())], dialect)
    present = f"CASE {key}{cases} ELSE 0e0 END" if cases else "0e0"
    return f"CASE WHEN {missing} THEN {_number(own[-1] if column.has_missing else 0)} ELSE {present} END"
