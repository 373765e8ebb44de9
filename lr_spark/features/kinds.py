"""Choose the feature columns and decide what each holds. The same rules judge the first rows and all the data."""

from dataclasses import replace
from typing import Literal

import pyarrow as pa

from lr_spark.errors import InputError
from lr_spark.features.chunks import Chunker
from lr_spark.features.columns import Column, Kind, is_text, kind_of_type
from lr_spark.features.names import Names, is_unnamed
from lr_spark.features.profile import Profile
from lr_spark.features.row_hash import RowSplit
from lr_spark.features.scalars import stray_error
from lr_spark.features.shapes import LOOKS_LIKE, Census, Shape, classify
from lr_spark.features.source import Outline
from lr_spark.features.vocabulary import ID_SHARE
from lr_spark.options import CellOptions, FitOptions, flag

MOST_LEVELS_NEVER_AN_ID = 100


class Selection:
    """The options' column names, bound to an input."""

    def __init__(self, outline: Outline, options: FitOptions) -> None:
        self.outline, self.options = outline, options
        names = Names(outline.schema.names)

        def bound(option: str) -> list[str]:
            given = getattr(options, option)
            given = [given] if isinstance(given, str) else given or ()
            return [names.require(name, f"Correct {flag(option)}.") for name in given]

        self.roles = {role: found[0] for role in ("label", "weight", "offset", "group") if (found := bound(role))}
        if len(set(self.roles.values())) < len(self.roles):
            raise InputError("--label, --weight, --offset and --group must name different columns.")
        self.forced = dict.fromkeys(bound("categorical"), Kind.CATEGORY) | dict.fromkeys(bound("hash"), Kind.HASHED)
        self.left_out = {name: f"the {role}" for role, name in self.roles.items()}
        chosen = bound("features")
        if self.roles["label"] in chosen:
            raise InputError(f"The label {self.roles['label']!r} cannot be a feature too. Take it out of --features.")
        if not chosen:
            unnamed = [name for name in names.names if is_unnamed(name) and name not in self.forced]
            self.left_out = dict.fromkeys(unnamed, "left out: an unnamed column, such as an index") | self.left_out
            chosen = [names.require(name, "") for name in names.names if name not in self.left_out]
        excluded = bound("exclude")
        self.left_out |= dict.fromkeys(excluded, "left out by --exclude")
        self.features = [name for name in dict.fromkeys(chosen) if name not in excluded]
        self.untyped = [n for n in self.features if is_text(outline.schema.field(n).type) and n not in self.forced]
        self.untyped = [name for name in self.untyped if not getattr(outline.schema.field(name).type, "ordered", 0)]

    def first_guess(self) -> Chunker:
        options, label = self.options, self.roles["label"]
        split = RowSplit.of(options, self.roles.get("group"), [*self.features, label])
        chunker = Chunker(
            tuple(Column(name, self._typed_kind(name)) for name in self.features),
            CellOptions(decimal=options.decimal, null_value=options.null_value, date_format=options.date_format),
            options.case_sensitive,
            options.hash_bits,
            label,
            self.roles.get("weight"),
            self.roles.get("offset"),
            options.missing == "drop",
            split,
            counts_levels=True,
            possible_ids=frozenset(() if options.features else self.untyped),
        )
        if self.outline.head is None:
            return chunker
        numeric_roles = [self.roles[role] for role in ("weight", "offset") if role in self.roles]
        numeric_roles = [name for name in numeric_roles if is_text(self.outline.schema.field(name).type)]
        return self._judged(chunker, head_censuses(self.outline.head, self.untyped + numeric_roles, chunker.spelling))

    def _typed_kind(self, name: str) -> Kind:
        data_type = self.outline.schema.field(name).type
        kind = kind_of_type(data_type)
        if kind is None or (kind is Kind.VECTOR and name in self.forced):
            raise InputError(
                f"Column {name!r} holds {data_type}, which cannot be used so. Convert it, or --exclude it."
            )
        if kind is Kind.VECTOR and self.outline.cells == "libsvm":
            return Kind.LIBSVM
        return self.forced.get(name, kind)

    def with_kinds(self, chunker: Chunker, profile: Profile) -> Chunker:
        """How all the data says that it should be read. Raises if cells are wrong."""
        censuses = {name: profile.survey(name).census for name in self.untyped}
        corrected = self._judged(chunker, censuses)
        for column in corrected.columns:
            if column.kind.is_scalar and column.name in censuses:
                self._check(column, censuses[column.name], corrected.spelling)
        return corrected

    def ids(self, chunker: Chunker, profile: Profile) -> list[str]:
        names = [c.name for c in chunker.columns if c.kind is Kind.CATEGORY and c.name in chunker.possible_ids]
        surveys = {name: profile.survey(name) for name in names}
        return [
            name
            for name, survey in surveys.items()
            if survey.distinct.count > MOST_LEVELS_NEVER_AN_ID and survey.distinct.count >= ID_SHARE * survey.cells
        ]

    def _judged(self, chunker: Chunker, censuses: dict[str, Census]) -> Chunker:
        spelling = replace(chunker.spelling, decimal=chunker.spelling.decimal or shown_decimal_comma(censuses))
        columns = (
            Column(c.name, self._kind(c.name, censuses[c.name])) if c.name in censuses else c for c in chunker.columns
        )
        return replace(chunker, columns=tuple(columns), spelling=spelling)

    def _is_untold(self, name: str) -> bool:
        return name in self.outline.mixed or pa.types.is_null(self.outline.schema.field(name).type)

    def _kind(self, name: str, census: Census) -> Kind:
        cells, text = census.cells.total(), self.outline.cells == "text" or self._is_untold(name)
        if not cells:
            return Kind.NUMBER if text else Kind.CATEGORY
        if census.cells[Shape.BOOLEAN] == cells:
            return Kind.BOOLEAN
        if census.mostly(Kind.DATE):
            return Kind.DATE
        if text:
            return Kind.NUMBER if census.mostly(Kind.NUMBER) else Kind.CATEGORY
        # Whoever typed whole numbers as text meant codes; fractions are measurements however they are typed.
        measured = census.count(LOOKS_LIKE[Kind.NUMBER] - {Shape.DECORATED}) == cells > census.cells[Shape.WHOLE]
        return Kind.NUMBER if measured else Kind.CATEGORY

    def _check(self, column: Column, census: Census, spelling: CellOptions) -> None:
        if error := stray_error(column, census, spelling) or ambiguity_error(column, census, spelling):
            raise error


def ambiguity_error(column: Column, census: Census, spelling: CellOptions) -> InputError | None:
    if spelling.decimal or census.cells[Shape.POINT] or not census.cells[Shape.COMMA_AND_THREE]:
        return None
    return InputError(
        f"Column {column.name!r} has numbers such as {census.examples[Shape.COMMA_AND_THREE]!r}, whose comma could "
        "mark decimals or thousands. Say which with --decimal , or --decimal ."
    )


def shown_decimal_comma(censuses: dict[str, Census]) -> Literal[","] | None:
    shown = any(c.cells[Shape.COMMA] > c.cells[Shape.POINT] and c.mostly(Kind.NUMBER) for c in censuses.values())
    return "," if shown else None


def head_censuses(head: pa.RecordBatch, names: list[str], spelling: CellOptions) -> dict[str, Census]:
    counted = {name: head.column(name).cast(pa.string()).value_counts() for name in names}
    return {name: _census_of(c.field("values"), c.field("counts"), spelling) for name, c in counted.items()}


def _census_of(values: pa.Array, counts: pa.Array, spelling: CellOptions) -> Census:
    return Census.of(values, classify(values, spelling), counts.to_numpy())
