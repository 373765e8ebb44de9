"""Which columns the options name, and for what."""

import pyarrow as pa

from lr_spark.errors import InputError
from lr_spark.features.columns import Kind, is_number, is_text, kind_of_type
from lr_spark.features.names import Names, is_unnamed
from lr_spark.features.source import Outline
from lr_spark.options import FitOptions, flag

FORCING_OPTIONS = {"numeric": Kind.NUMBER, "categorical": Kind.CATEGORY, "hash": Kind.HASHED}


class Selection:
    """The options' column names, bound to an input."""

    def __init__(self, outline: Outline, options: FitOptions) -> None:
        self.outline, self.options, self._names = outline, options, Names(outline.schema.names)
        self.roles = {role: found[0] for role in ("label", "weight", "offset", "group") if (found := self._bound(role))}
        if len(set(self.roles.values())) < len(self.roles):
            raise InputError("--label, --weight, --offset and --group must name different columns.")
        self.forced = {name: kind for option, kind in FORCING_OPTIONS.items() for name in self._bound(option)}
        if both := [name for name in self._bound("numeric") if self.forced[name] is not Kind.NUMBER]:
            raise InputError(f"Column {both[0]!r} cannot be both a number and a category. Take it out of --numeric.")
        for name, _ in options.date_formats:
            if name is not None:
                self._names.require(name, "Correct --date-format.")
        self.left_out = {name: f"the {role}" for role, name in self.roles.items()}
        chosen, excluded = self._bound("features") or self._all_features(), self._bound("exclude")
        if self.roles["label"] in chosen:
            raise InputError(f"The label {self.roles['label']!r} cannot be a feature too. Take it out of --features.")
        self.left_out |= dict.fromkeys(excluded, "left out by --exclude")
        chosen = [name for name in dict.fromkeys(chosen) if name not in excluded]
        self.features = [name for name in chosen if self._has_usable_type(name)]
        self.binned: frozenset[str] = frozenset()  # the columns that a term may cut into bins
        self.faults = [
            f"Column {name!r} holds {self.type_of(name)}, which cannot be used so. Convert it, or --exclude it."
            for name in chosen
            if not self._has_usable_type(name)
        ]

    def type_of(self, name: str) -> pa.DataType:
        return self.outline.schema.field(name).type

    def _bound(self, option: str) -> list[str]:
        given = getattr(self.options, option)
        given = [given] if isinstance(given, str) else given or ()
        return [self._names.require(name, f"Correct {flag(option)}.") for name in given]

    def _all_features(self) -> list[str]:
        unnamed = [name for name in self._names.names if is_unnamed(name) and name not in self.forced]
        self.left_out = dict.fromkeys(unnamed, "left out: an unnamed column, such as an index") | self.left_out
        return [self._names.require(name, "") for name in self._names.names if name not in self.left_out]

    def _has_usable_type(self, name: str) -> bool:
        data_type = self.type_of(name)
        if self.forced.get(name) is Kind.NUMBER:
            data_type = getattr(data_type, "value_type", None) if pa.types.is_dictionary(data_type) else data_type
            return is_text(data_type) or is_number(data_type) or pa.types.is_boolean(data_type)
        return kind_of_type(data_type) not in ((None, Kind.VECTOR) if name in self.forced else (None,))
