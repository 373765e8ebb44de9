"""Decide the encoding from the profile of all the data, and say what was done to each column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.features.columns import MAX_COEFFICIENTS, Column, Kind
from lr_spark.features.dates import DateStyle, first_year_around
from lr_spark.features.encoding import MAX_VARIANTS, EncodedColumn, Encoding
from lr_spark.features.faults import refuse
from lr_spark.features.kinds import is_key_name
from lr_spark.features.labels import decide_classes, with_counts
from lr_spark.features.profile import Profile
from lr_spark.features.raw_blocks import BatchParser
from lr_spark.features.selection import Selection
from lr_spark.features.shapes import Shape
from lr_spark.features.vectors import too_wide
from lr_spark.features.vocabulary import Levels


@dataclass(frozen=True)
class Plan:
    encoding: Encoding
    anchor: Array  # for each feature a value that it takes, or 0 if some rows lack it
    treatments: list[dict[str, Any]]  # column, treatment, features, missing


def make_plan(
    selection: Selection, parser: BatchParser, profile: Profile, ids: list[str], entries: dict[str, Array]
) -> Plan:
    """`entries` has, for each vector column that is mostly unused, the indices that occur."""
    options = selection.options
    _check_rows(selection, profile)
    assert profile.means is not None
    label = selection.roles["label"]
    classes = decide_classes(profile.labels, selection.type_of(label), replace(options, label=label))
    scalars = dict(zip((c.name for c in parser.columns if c.kind.is_scalar), profile.means.mean.tolist(), strict=True))
    columns, notes = [], dict(selection.left_out)
    for column in parser.columns:
        name = column.name
        if name in ids:
            keeps = "--categorical or --numeric" if column.notation.codes else "--categorical"
            notes[name] = f"left out: nearly every value is distinct, like an id ({keeps} keeps it)"
            continue
        if column.kind.is_scalar:
            encoded, notes[name] = _scalar(column, scalars[name], profile)
        elif column.kind.is_vector:
            encoded = EncodedColumn(name, column.kind, profile.extents[name].size, entries=entries.get(name))
            notes[name] = f"vector of {encoded.size:,} entries"
        else:
            encoded, notes[name] = _categorical(column, selection, profile)
        columns.append(encoded)
    refuse(
        f"Column {c.name!r} has {profile.missing[c.name]:,} missing values. Use --missing impute or --missing drop."
        for c in columns
        if c.has_missing and options.missing == "error"
    )
    if not columns:
        raise InputError(f"No column is left to learn from ({notes}). Name some with --features.")
    encoding = Encoding(tuple(columns), classes, options.case_sensitive, options.hash_bits)
    if (count := encoding.full_width * (1 if len(classes.names) == 2 else len(classes.names))) > MAX_COEFFICIENTS:
        raise too_wide("The model", count)
    anchor = np.zeros(encoding.width + 1)
    anchor[[encoding.starts[name] for name in scalars]] = np.nan_to_num(profile.means.anchor)
    for name, extent in profile.extents.items():
        anchor[encoding.starts[name] + encoding.by_name[name].entry_places(extent.anchored)] = extent.anchor
    treatments = [_treatment(name, notes, encoding, profile) for name in selection.outline.schema.names]
    return Plan(encoding, anchor, treatments)


def _check_rows(selection: Selection, profile: Profile) -> None:
    counts, label = profile.counts, selection.roles["label"]
    if counts["missing_label"] and selection.options.missing != "drop":
        raise InputError(
            f"The label {label!r} is missing in {counts['missing_label']:,} rows, beside "
            f"{with_counts(profile.labels) or 'no others'}. Fill it in, or pass --missing drop."
        )
    if not counts["rows"]:
        reasons = ", ".join(f"{reason.replace('_', ' ')}: {rows:,}" for reason, rows in (+counts).items())
        raise InputError(f"There are no rows to train on{reasons and f' ({reasons})'}. Check the input and --where.")


def _scalar(column: Column, mean: float, profile: Profile) -> tuple[EncodedColumn, str]:
    name, notation, missing = column.name, column.notation, profile.missing[column.name]
    if column.kind is Kind.NUMBER and profile.bits[name] == profile.counts["rows"] - missing > 0:
        notation = replace(notation, truth=True)
    if column.kind is Kind.DATE and not profile.survey(name).census.years:
        notation = replace(notation, first_year=first_year_around(mean))  # for text in scoring
    note = "date, as days since 1970" if column.kind is Kind.DATE else str(column.kind)
    if notation.unit:
        note += f"; amounts in {notation.unit}"
    if notation.decimal == "," and profile.survey(name).census.cells.keys() - {Shape.BIT, Shape.WHOLE}:
        note += "; with a decimal comma"
    if notation.style != DateStyle():
        note += f"; read {notation.style.told}"
    if any(year < 100 for year in profile.survey(name).census.years_in(notation.style)):
        note += f"; two-digit years are {notation.first_year} to {notation.first_year + 99}"
    return EncodedColumn(name, column.kind, 1, mean, missing > 0, notation=notation), note


def _categorical(column: Column, selection: Selection, profile: Profile) -> tuple[EncodedColumn, str]:
    options = selection.options
    levels = Levels.of(profile.vocabularies[column.name], profile.level_order(column.name))
    hashed = column.kind is Kind.HASHED
    if not (hashed or options.case_sensitive):
        levels = levels.with_truth_words_merged()
    common = levels.rows >= (1 if hashed else options.min_count)
    ordered = pa.concat_arrays([levels.names.filter(pa.array(chosen)) for chosen in (common, ~common)])
    size = int(common.sum())
    note = f"hashed into {size:,} of {2**options.hash_bits:,} buckets" if hashed else f"category of {size:,} levels"
    if column.notation.codes:
        why = "its name says that it is a key" if is_key_name(column.name) else "its numbers have leading zeros"
        note += f"; {why} (--numeric makes it a number)"
    if size < len(ordered):
        note += f"; {len(ordered) - size:,} more pooled as (rare)"
    if len(levels.variants):
        note += f"; {len(levels.variants):,} variants merged (see --case-sensitive)"
    variants = tuple(levels.variants.to_pylist()) if len(levels.variants) <= MAX_VARIANTS else None
    has_missing, notation = profile.missing[column.name] > 0, replace(column.notation, truth=levels.truth)
    return EncodedColumn(
        column.name, column.kind, size, 0.0, has_missing, ordered, variants=variants, notation=notation
    ), note


def _treatment(name: str, notes: dict[str, str], encoding: Encoding, profile: Profile) -> dict[str, Any]:
    note, column = notes.get(name, "not in --features"), encoding.by_name.get(name)
    if column is not None and column.has_missing:
        fate = f"the mean, {column.mean:.6g}, and an indicator" if column.kind.is_scalar else "the level (missing)"
        note += f"; {profile.missing[name]:,} missing become {fate}"
    return {
        "column": name,
        "treatment": note,
        "features": column.full_width if column else 0,
        "missing": profile.missing[name],
    }
