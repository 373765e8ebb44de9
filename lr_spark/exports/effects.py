"""Which cells are missing, and what a cell adds to the margins. Shared by SQL and ONNX."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lr_spark.core.matrix import Array
from lr_spark.features import plain_numbers
from lr_spark.features.levels import MISSING_TEXT, keys_of
from lr_spark.features.shapes import MISSING_SCALARS
from lr_spark.model.fitted import FittedModel
from lr_spark.options import CellOptions
from lr_spark.terms.category import Category
from lr_spark.terms.scalar import Scalar
from lr_spark.terms.term import ColumnTerm


def missing_texts(file_options: dict[str, Any]) -> list[str]:
    return [*MISSING_TEXT, *file_options.get("null_value", ())]


def null_numbers(file_options: dict[str, Any]) -> list[float]:
    """The null values that are numbers."""
    return plain_numbers.null_numbers(
        CellOptions(decimal=file_options.get("decimal"), null_value=file_options.get("null_value", ()))
    )


def with_aliases_as_levels(model: FittedModel) -> FittedModel:
    """The same model with a level of its own for each other key that matches one: `true` for Yes, 2134 for 02134."""
    encoding, features = model.encoding, []
    columns: list[ColumnTerm] = []
    for column in encoding.columns:
        places = np.arange(column.width)
        if isinstance(column, Category) and (column.notation.truth or column.notation.codes):
            aliases = _aliases(model, column)
            names = pa.array(list(aliases), pa.string())
            levels = pa.concat_arrays([column.levels[: column.size], names, column.levels[column.size :]])
            places = np.insert(places, column.size, list(aliases.values()))
            columns.append(replace(column, size=column.size + len(aliases), levels=levels))
        else:
            columns.append(column)
        features.append(np.where(places < 0, -1, encoding.starts[column.name] + places))
    padded = np.pad(model.coefficients, ((0, 0), (0, 1)))  # so that the feature -1 adds nothing
    coefficients = padded[:, np.concatenate([*features, [encoding.width]])]
    return replace(model, encoding=replace(encoding, columns=tuple(columns)), coefficients=coefficients, statistics={})


def _aliases(model: FittedModel, column: Category) -> dict[str, int]:
    """And their places. Among codes, the words for a missing number are aliases too."""
    (keys, places), own = column.level_keys(), len(column.levels)
    aliases = dict(zip(keys[own:].to_pylist(), places[own:].tolist(), strict=True))
    words = [*MISSING_SCALARS, *model.file_options.get("null_value", ())] if column.notation.codes else []
    cased = pa.array([change(word) for word in words if word for change in (str, str.upper, str.title)], pa.string())
    return aliases | dict.fromkeys(keys_of(cased, model.encoding.case_sensitive).to_pylist(), column.missing_place)


def missing_effect(column: Scalar, own: Array) -> Array:
    """Of a scalar, in each class. `own` is the column's features × classes."""
    return own[0] * column.mean + (own[1] if column.has_missing else 0)


def level_effects(column: Category, own: Array) -> Array:
    """In each class: a row for a missing cell, one for each level, and one for an unseen one."""
    nothing = np.zeros(own.shape[1])
    levels = own[column.level_places]
    return np.vstack([own[-1] if column.has_missing else nothing, levels, nothing])
