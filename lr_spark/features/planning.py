"""Decide the encoding from the profile of all the data, and say what was done to each column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.features.chunks import Chunker
from lr_spark.features.columns import MAX_COEFFICIENTS, Column, Kind
from lr_spark.features.encoding import MAX_VARIANTS, EncodedColumn, Encoding
from lr_spark.features.kinds import Selection
from lr_spark.features.labels import decide_classes, with_counts
from lr_spark.features.profile import Profile
from lr_spark.features.vectors import too_wide
from lr_spark.features.vocabulary import Levels


@dataclass(frozen=True)
class Plan:
    encoding: Encoding
    anchor: Array  # for each feature a value that it takes, or 0 if some rows lack it
    treatments: list[dict[str, Any]]  # column, treatment, features, missing


def make_plan(
    selection: Selection, chunker: Chunker, profile: Profile, ids: list[str], entries: dict[str, Array]
) -> Plan:
    """`entries` has, for each vector column that is mostly unused, the indices that occur."""
    options = selection.options
    _check_rows(selection, profile)
    assert profile.means is not None
    label = selection.roles["label"]
    classes = decide_classes(profile.labels, selection.outline.schema.field(label).type, replace(options, label=label))
    scalars = {column.name: i for i, column in enumerate(c for c in chunker.columns if c.kind.is_scalar)}
    columns, notes, means = [], dict(selection.left_out), profile.means.mean
    notes |= dict.fromkeys(ids, "left out: nearly every value is distinct, like an id (--categorical keeps it)")
    for column in (column for column in chunker.columns if column.name not in ids):
        name, has_missing = column.name, profile.missing[column.name] > 0
        if column.kind.is_scalar:
            encoded = EncodedColumn(name, column.kind, 1, float(means[scalars[name]]), has_missing)
            notes[name] = "date, as days since 1970" if column.kind is Kind.DATE else str(column.kind)
        elif column.kind.is_vector:
            encoded = EncodedColumn(name, column.kind, profile.extents[name].size, entries=entries.get(name))
            notes[name] = f"vector of {profile.extents[name].size:,} entries"
        else:
            encoded, notes[name] = _categorical(column, selection, profile)
        if has_missing and options.missing == "error":
            raise InputError(
                f"Column {name!r} has {profile.missing[name]:,} missing values. Use --missing impute or drop."
            )
        columns.append(encoded)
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


def _categorical(column: Column, selection: Selection, profile: Profile) -> tuple[EncodedColumn, str]:
    options = selection.options
    levels = Levels.of(profile.vocabularies[column.name], profile.level_order(column.name))
    hashed = column.kind is Kind.HASHED
    common = levels.rows >= (1 if hashed else options.min_count)
    ordered = pa.concat_arrays([levels.names.filter(pa.array(chosen)) for chosen in (common, ~common)])
    size = int(common.sum())
    note = f"hashed into {size:,} of {2**options.hash_bits:,} buckets" if hashed else f"category of {size:,} levels"
    if size < len(ordered):
        note += f"; {len(ordered) - size:,} more pooled as (rare)"
    if len(levels.variants):
        note += f"; {len(levels.variants):,} variants merged (see --case-sensitive)"
    variants = tuple(levels.variants.to_pylist()) if len(levels.variants) <= MAX_VARIANTS else None
    has_missing = profile.missing[column.name] > 0
    return EncodedColumn(column.name, column.kind, size, 0.0, has_missing, ordered, variants=variants), note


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
