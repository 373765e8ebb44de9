"""Score or evaluate raw Arrow batches with a model, through the encoder that training used."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import special

from lr_spark.core.block import Block
from lr_spark.errors import InputError
from lr_spark.features.batch_parser import BatchParser
from lr_spark.features.cells import census_of, common_mark, doubting_mark, for_new_data
from lr_spark.features.columns import Column, Kind, is_text
from lr_spark.features.faults import fault_of, refuse
from lr_spark.features.names import Names, folded
from lr_spark.features.profile import Profile
from lr_spark.features.raw_blocks import RawBlock
from lr_spark.features.raw_columns import RawColumns
from lr_spark.features.row_hash import RowSplit
from lr_spark.features.shapes import Census, Mark
from lr_spark.features.source import Batches, Outline
from lr_spark.model.explain import CONTRIBUTION, Explainer
from lr_spark.model.fitted import FittedModel
from lr_spark.model.metrics import Tally, tally_blocks
from lr_spark.options import CellOptions
from lr_spark.terms.term import Term


class Counts(Counter[tuple[str, str]]):
    """By what was counted, and the column it was in."""

    def merge(self, other: "Counts") -> "Counts":
        self.update(other)
        return self

    def of(self, what: str) -> dict[str, int]:
        return {column: count for (kind, column), count in self.items() if kind == what and count}

    @property
    def mostly_unseen(self) -> list[str]:
        """The columns in which training never saw most of the values."""
        unseen = self.of("unseen")
        return [name for name in unseen if 2 * unseen[name] > self["values", name] - self["missing", name]]


@dataclass
class Evaluation:
    tally: Tally
    counts: Counts

    def merge(self, other: "Evaluation") -> "Evaluation":
        return Evaluation(self.tally.merge(other.tally), self.counts.merge(other.counts))


def _as_written(
    trained: list[Column], outline: Outline, options: CellOptions
) -> tuple[tuple[Column, ...], Mark | None]:
    """The model's columns as this input writes them, and its decimal mark if that is not the one from training."""
    heads = {column.name: Census() for column in trained}
    for column in trained:
        if outline.head is not None and column.kind.is_scalar and is_text(outline.schema.field(column.name).type):
            heads[column.name] = census_of(column.name, outline.head.column(column.name), options)
    mark = common_mark(heads[c.name] for c in trained if heads[c.name].shown_mark != c.notation.decimal)
    return tuple(for_new_data(column, heads[column.name], options, mark) for column in trained), mark


@dataclass(frozen=True)
class Scorer:
    """A model bound to one input's columns."""

    model: FittedModel
    parser: BatchParser  # under the input's names

    @staticmethod
    def bind(model: FittedModel, outline: Outline, given: CellOptions) -> "Scorer":
        outline, encoding, offset_name = outline.with_fields(), model.encoding, model.roles.get("offset")
        needed = [*(column.name for column in encoding.columns), *filter(None, [offset_name])]
        own = dict(
            zip(
                needed,
                Names(outline.schema.names).require_all(needed, "The model needs it: add or rename it."),
                strict=True,
            )
        )
        null_values = (*given.null_value, *model.file_options.get("null_value", ()))
        options = CellOptions(decimal=given.decimal, null_value=null_values, date_format=given.date_format)
        trained = [Column(own[column.name], column.kind, notation=column.notation) for column in encoding.columns]
        trained = [doubting_mark(column, outline.separators, model.file_options.get("sep")) for column in trained]
        columns, mark = _as_written(trained, outline, options)
        options = CellOptions(
            decimal=given.decimal or mark or model.file_options.get("decimal"),
            null_value=null_values,
            date_format=tuple(f"{c.name}={c.notation.style.format}" for c in columns if c.notation.style.format),
        )
        offset = own[offset_name] if offset_name else None
        encoding = encoding.for_tasks()
        if outline.cells == "libsvm":
            open_ended = tuple(
                replace(column, kind=Kind.LIBSVM) if column.kind.is_vector else column for column in encoding.columns
            )
            encoding = replace(encoding, columns=open_ended)
        model = replace(model, encoding=encoding, statistics={})
        parser = BatchParser(columns, options, encoding.case_sensitive, encoding.hash_bits, offset=offset)
        binned = frozenset(own[name] for name in encoding.binned)
        return Scorer(model, replace(parser, binned=binned, paths=outline.paths))

    def with_labels(
        self, outline: Outline, label: str | None, weight: str | None, split: RowSplit | None = None
    ) -> "Scorer":
        names, roles = Names(outline.with_fields().schema.names), self.model.roles
        label = names.require(label or roles["label"], "Name the label with --label.")
        if weight:
            weight = names.require(weight, "Correct --weight.")
        elif "weight" in roles:
            weight = names.find(roles["weight"])
        return replace(self, parser=replace(self.parser, label=label, weight=weight, split=split))

    def blocks(self, batches: Batches, counts: Counts) -> Iterator[Block]:
        for batch in batches:
            profile = Profile()
            raw = self.parser.read(batch, profile)
            counts.update({("rows", reason): rows for reason, rows in profile.counts.items()})
            self._check(profile)
            if raw is not None:
                yield self._block(raw, profile, counts)

    def _check(self, profile: Profile) -> None:
        columns = [c for c in (*self.parser.columns, *self.parser.role_columns) if c.name in profile.surveys]
        refuse([*profile.faults.values(), *(fault_of(c, profile.surveys[c.name].census) for c in columns)])

    def _block(self, raw: RawBlock, profile: Profile, counts: Counts) -> Block:
        encoding = self.model.encoding
        columns = RawColumns(encoding.columns, raw)
        block = encoding.block_of(columns)
        counts.update({("missing", name): cells for name, cells in profile.missing.items()})
        names = [*(column.name for column in self.parser.columns), *(cross.name for cross in encoding.crosses)]
        for name, term in zip(names, encoding.terms, strict=True):
            unseen, values = term.unseen(columns)
            if values:
                counts.update({("unseen", name): unseen, ("values", name): values})
        return block

    def evaluate(self, batches: Batches) -> Evaluation:
        counts = Counts()
        return Evaluation(tally_blocks(self.model, self.blocks(batches, counts)), counts)


@dataclass(frozen=True)
class Predictor:
    """Input columns pass through; the prediction, the probability and any explanation follow them."""

    scorer: Scorer
    kept: tuple[str, ...]
    explain: int = 0
    itemised: dict[str, Term] = field(default_factory=dict)  # see Explainer

    def __post_init__(self) -> None:
        if clash := [name for name in self.kept if folded(name) in self.added.names]:
            raise InputError(
                f"The input already has a column {clash[0]!r}, which scoring would add. "
                "Rename it, or choose other columns with --keep."
            )

    @staticmethod
    def bind(
        model: FittedModel, outline: Outline, given: CellOptions, keep: tuple[str, ...], explain: int
    ) -> "Predictor":
        names = Names(outline.schema.names)
        kept = dict.fromkeys(names.require(name, "Correct --keep.") for name in keep or names.names)
        itemised = {term.name: term for term in model.encoding.terms if explain and term.explains_each_feature}
        return Predictor(Scorer.bind(model, outline, given), tuple(kept), explain, itemised)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.kept, *self.scorer.parser.names]))

    @property
    def added(self) -> pa.Schema:
        model = self.scorer.model
        probability = pa.float64() if model.binary else pa.list_(pa.float64())
        fields = {"prediction": model.encoding.classes.values.type, "probability": probability}
        return pa.schema(fields | ({"explanation": pa.list_(CONTRIBUTION)} if self.explain else {}))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.scorer.model, self.itemised)

    def predict(self, batches: Batches, counts: Counts) -> Batches:
        model = self.scorer.model
        for batch in batches:
            for block in self.scorer.blocks(iter([batch]), counts):
                margins = block.margins(model.coefficients)
                predicted = model.predicted(margins)
                if model.binary:
                    probability = pa.array(special.expit(margins[0]))
                else:
                    offsets = np.arange(block.rows + 1, dtype=np.int32) * len(margins)
                    probability = pa.ListArray.from_arrays(offsets, np.exp(model.log_probabilities(margins)).T.ravel())
                added = [model.encoding.classes.values.take(predicted), probability]
                if self.explain:
                    added.append(self._explainer.largest(block, predicted, self.explain))
                yield pa.RecordBatch.from_arrays(
                    [*map(batch.column, self.kept), *added], [*self.kept, *self.added.names]
                )
