"""The model to and from the bytes of coefficients.parquet. docs/model.md describes the format."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lr_spark.features.columns import Kind, Notation
from lr_spark.features.dates import DateStyle, first_year_around
from lr_spark.features.encoding import EncodedColumn, Encoding
from lr_spark.features.labels import Classes
from lr_spark.features.vectors import is_mostly_unused
from lr_spark.model.fitted import FittedModel
from lr_spark.model.table import parquet_bytes, read_table


def dumps(model: FittedModel) -> bytes:
    encoding = model.encoding
    columns = [
        {"name": c.name, "kind": c.kind, "size": c.size, "mean": c.mean, "has_missing": c.has_missing}
        | {"levels": len(c.levels), "notation": _stored_notation(c.notation)}
        | ({} if c.variants == () else {"variants": c.variants})
        for c in encoding.columns
    ]
    footer = {
        "columns": columns,
        "classes": asdict(encoding.classes),
        "case_sensitive": encoding.case_sensitive,
        "hash_bits": encoding.hash_bits,
        "one_vs_rest": model.one_vs_rest,
        "threshold": model.threshold,
        "roles": model.roles,
        "spelling": model.file_options,
        "summary": model.summary,
    }
    return parquet_bytes(model.table(), footer)


def loads(data: bytes, where: str) -> FittedModel:
    table, footer = read_table(data, where)
    # Each class's rows begin with its intercept, which belongs to no column.
    is_intercept = table["column"].is_null().to_numpy()
    rows = np.cumsum(is_intercept) - 1
    owner = pc.index_in(table["column"], pa.array([c["name"] for c in footer["columns"]])).fill_null(-1).to_numpy()
    order = np.argsort(owner, kind="stable")
    edges = np.searchsorted(owner[order], np.arange(len(footer["columns"]) + 1))
    levels, features = table["level"].combine_chunks(), np.full(len(table), -1)
    columns, start = [], 0
    for number, stored in enumerate(footer["columns"]):
        own = order[edges[number] : edges[number + 1]]
        column, places = _column(
            stored, _notation(stored, footer["spelling"]), levels.take(own), int(is_intercept.sum())
        )
        features[own] = start + places
        columns.append(column)
        start += column.width

    def matrix(name: str, fill: float) -> np.ndarray:
        values = np.full((is_intercept.sum(), start + 1), fill)
        values[rows, features] = table[name].to_numpy()
        return values

    classes = Classes(**footer["classes"] | {"names": tuple(footer["classes"]["names"])})
    return FittedModel(
        Encoding(tuple(columns), classes, footer["case_sensitive"], footer["hash_bits"]),
        matrix("coefficient", 0.0),
        **{key: footer[key] for key in ("one_vs_rest", "threshold", "roles", "summary")},
        file_options=footer["spelling"],
        statistics={name: matrix(name, np.nan) for name in table.column_names[5:]},
    )


def _stored_notation(notation: Notation) -> dict[str, Any]:
    """Only what differs from the defaults."""
    return {key: value for key, value in vars(notation).items() if value != getattr(Notation(), key)}


def _notation(stored: dict[str, Any], file_options: dict[str, Any]) -> Notation:
    if "notation" in stored:
        return Notation(**stored["notation"] | {"style": DateStyle(*stored["notation"].get("style", ()))})
    # The first release had one decimal mark and one date format for the whole table.
    if stored["kind"] != Kind.DATE:
        return Notation(file_options.get("decimal"))
    if date_format := file_options.get("date_format"):
        return Notation(style=DateStyle(date_format))
    return Notation(first_year=first_year_around(stored["mean"]))


def _column(
    stored: dict[str, Any], notation: Notation, levels: pa.Array, classes: int
) -> tuple[EncodedColumn, np.ndarray]:
    """The column, and the place among its features of each of its rows."""
    kind, named = Kind(stored["kind"]), levels[: stored["levels"]]
    column = EncodedColumn(
        stored["name"], kind, stored["size"], stored["mean"], stored["has_missing"], named, notation=notation
    )
    if "variants" in stored:
        column = replace(column, variants=stored["variants"] and tuple(stored["variants"]))
    if not kind.is_vector:
        return column, np.tile(column.table_rows()[0], classes)
    indices = levels.cast(pa.int64()).to_numpy()
    if is_mostly_unused(column.size, len(indices)):
        column = replace(column, entries=np.unique(indices))
    return column, column.entry_places(indices)
