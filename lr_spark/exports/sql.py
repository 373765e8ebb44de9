"""The model as one SQL expression that gives the `probability` of `predict`.

The columns of each kind are gathered in an array, and one lambda reads them all. Another serves all classes, with the
coefficients as arrays of constants. Code for each column or class would exhaust Spark's heap.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.exports.dialects import Dialect
from lr_spark.exports.effects import level_effects, missing_effect
from lr_spark.exports.sql_dates import date_notation, read_dates
from lr_spark.exports.sql_levels import bucket_places, category_places
from lr_spark.exports.sql_numbers import number_notation, read_numbers
from lr_spark.features.columns import Column, Kind, Notation
from lr_spark.model.fitted import FittedModel
from lr_spark.terms.category import Category
from lr_spark.terms.scalar import Scalar
from lr_spark.terms.term import ColumnTerm
from lr_spark.terms.vector import Vector

# Spark runs the largest expression that these allow in its default heap of 1 GB.
MOST_TERMS = 20_000
MOST_COLUMNS = 5_000

LEVEL_READERS = {Kind.CATEGORY: category_places, Kind.HASHED: bucket_places}

T = TypeVar("T", bound=ColumnTerm)
Columns = list[tuple[T, Array]]  # each with its coefficients, features × classes


@dataclass(frozen=True)
class Group:
    """Columns that are read alike."""

    values: str  # an array, computed once a row
    term: str  # what `value_`, at the index `i_`, adds to the margin of `class_`


def sql_expression(model: FittedModel, dialect: Dialect) -> str:
    columns = [(column, model.coefficients[:, model.encoding.span(column)].T) for column in model.encoding.columns]
    columns = [(column, own) for column, own in columns if own.any()]
    _check_size(columns, len(model.coefficients))
    groups = {f"part{number}": group for number, group in enumerate(_groups(model, columns, dialect))}
    margins = _margins(dialect, groups, model.coefficients[:, -1])
    probability = _sigmoid(dialect, margins) if model.binary else _shares(dialect, margins, model.one_vs_rest)
    if not groups:
        return probability
    row = dialect.struct(",\n  ", **{name: group.values for name, group in groups.items()})
    return dialect.let("row_", row, "\n" + probability)


def _check_size(columns: Columns[ColumnTerm], classes: int) -> None:
    remedy = "Use ONNX, or train with L1."
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"SQL takes {MOST_COLUMNS:,} columns; this model uses {len(columns):,}. {remedy}")
    # A coefficient that several pooled levels share is written for each of them.
    written = (level_effects(column, own) if isinstance(column, Category) else own for column, own in columns)
    if (terms := classes * (1 + sum(np.count_nonzero(each.any(axis=1)) for each in written))) > MOST_TERMS:
        raise InputError(f"SQL takes {MOST_TERMS:,} terms; this model has {terms:,}. {remedy}")


def _groups(model: FittedModel, columns: Columns[ColumnTerm], dialect: Dialect) -> list[Group]:
    alike: dict[tuple[object, ...], Columns[Scalar]] = {}
    for column, own in columns:
        if isinstance(column, Scalar):
            notation = date_notation(column) if column.kind is Kind.DATE else number_notation(column)
            alike.setdefault((column.kind is Kind.DATE, *notation), []).append((column, own))
    groups = [_scalars(dialect, model, each) for each in alike.values()]
    for kind in LEVEL_READERS:
        if of_kind := [(c, own) for c, own in columns if isinstance(c, Category) and c.kind is kind]:
            groups.append(_levels(dialect, model, of_kind))
    if vectors := [(column, own) for column, own in columns if isinstance(column, Vector)]:
        groups.append(_vectors(dialect, vectors))
    if "offset" in model.roles:
        groups.append(_offset(dialect, model))
    return groups


def _scalars(dialect: Dialect, model: FittedModel, columns: Columns[Scalar]) -> Group:
    read = read_dates if columns[0][0].kind is Kind.DATE else read_numbers
    slopes = np.array([own[0] for _, own in columns])
    missing = np.array([missing_effect(column, own) for column, own in columns])
    return Group(
        read(dialect, [column for column, _ in columns], model.file_options),
        f"coalesce(value_ * {_constant(dialect, slopes)}, {_constant(dialect, missing)})",
    )


def _levels(dialect: Dialect, model: FittedModel, columns: Columns[Category]) -> Group:
    """Levels that add nothing are not listed: they count as unseen."""
    listed, tables = {}, []
    for column, own in columns:
        effects = level_effects(column, own)
        used = np.flatnonzero(effects[1:-1].any(axis=1))
        listed[column.name] = column.levels.take(used).to_pylist()
        tables.append(effects[[-1, 0, *(used + 1)]])  # unseen, missing, levels
    by_class = (dialect.array(dialect.numbers(table[:, k]) for table in tables) for k in range(len(model.coefficients)))
    term = dialect.entry.format(_own(dialect, by_class), "coalesce(value_ + 1, 0)")
    return Group(LEVEL_READERS[columns[0][0].kind](dialect, model, listed), term)


def _vectors(dialect: Dialect, columns: Columns[Vector]) -> Group:
    """Its values are the entries that have a coefficient."""
    vectors = dialect.array(dialect.doubles.format(dialect.name(column.name)) for column, _ in columns)
    used = [np.flatnonzero(own.any(axis=1)) for _, own in columns]
    indices = dialect.array(
        dialect.array(map(str, column.entry_indices(places))) for (column, _), places in zip(columns, used, strict=True)
    )
    refusal = dialect.refusal("a vector lacks the entry", "CAST(index_ AS STRING)")
    entries = dialect.each(
        f"{indices}[i_]", "index_", f"coalesce({dialect.entry.format('vector_', 'index_')}, {refusal})"
    )
    slopes = np.vstack([own[each] for (_, own), each in zip(columns, used, strict=True)])
    values = f"flatten({dialect.each_indexed(vectors, 'vector_', entries)})"
    return Group(values, f"value_ * {_constant(dialect, slopes)}")


def _offset(dialect: Dialect, model: FittedModel) -> Group:
    name = model.roles["offset"]
    refusal = dialect.refusal("the offset is missing", dialect.text(name))
    column = Column(name, Kind.NUMBER, notation=Notation(model.file_options.get("decimal")))
    return Group(read_numbers(dialect, [column], model.file_options), f"coalesce(value_, {refusal})")


def _constant(dialect: Dialect, values: Array) -> str:
    """From columns × classes."""
    return _own(dialect, map(dialect.numbers, values.T))


def _own(dialect: Dialect, by_class: Iterable[str]) -> str:
    """From an array for each class, the item of `class_` and of the column `i_`."""
    return dialect.entry.format(dialect.array(by_class, ",\n    "), "class_") + "[i_]"


def _margins(dialect: Dialect, groups: dict[str, Group], intercepts: Array) -> str:
    """An array, with one for each class."""
    terms = (dialect.each_indexed(f"(row_).{name}", "value_", group.term) for name, group in groups.items())
    intercept = dialect.entry.format(dialect.numbers(intercepts), "class_")
    classes = dialect.array(map(str, range(len(intercepts))))
    return dialect.each(classes, "class_", "\n  + ".join([intercept, *map(dialect.total.format, terms)]))


def _sigmoid(dialect: Dialect, margins: str) -> str:
    return f"1e0 / (1e0 + exp(-{dialect.entry.format(margins, 0)}))"


def _shares(dialect: Dialect, margins: str, one_vs_rest: bool) -> str:
    """The softmax of the margins, or of their log-sigmoids."""
    logs = margins
    if one_vs_rest:
        logs = dialect.each(logs, "margin_", "least(margin_, 0e0) - ln(1e0 + exp(-abs(margin_)))")
    scores = dialect.let("top_", dialect.largest.format("logs_"), dialect.each("logs_", "log_", "exp(log_ - top_)"))
    shares = dialect.let("all_", dialect.total.format("scores_"), dialect.each("scores_", "score_", "score_ / all_"))
    return dialect.let("scores_", dialect.let("logs_", logs, scores), shares)
