"""`lr_spark.train` and `lr_spark.load`: the job, on a DataFrame."""

import html
import os
import warnings
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lr_spark.errors import UnseenLevelsWarning
from lr_spark.features.names import listed
from lr_spark.features.source import Outline, Source
from lr_spark.keywords import keywords_in_errors
from lr_spark.model.scoring import Counts, Evaluation, Predictor, Scorer
from lr_spark.options import CellOptions, FitOptions
from lr_spark.placement.tables import table_batches
from lr_spark.report.wording import summary_lines
from lr_spark.training import judging, pipeline
from lr_spark.training.fit import Fit
from lr_spark.workflow.model_folder import check_model_output
from lr_spark.workflow.models import load_model, save_model
from lr_spark.workflow.session import Session
from lr_spark.workflow.tables import arrow_table, is_spark_frame, with_source

HEAD_ROWS = 2000


def _outline_of(table: pa.Table) -> Outline:
    """Its first rows may show another decimal mark or order of dates than training saw."""
    return Outline(table.schema, head=next(iter(table[:HEAD_ROWS].combine_chunks().to_batches()), None))


def _warn_of_unseen(counts: Counts) -> None:
    if names := counts.mostly_unseen:
        message = f"Training never saw most of the values in {listed(names)}, so they contribute 0. Check them."
        warnings.warn(message, UnseenLevelsWarning, stacklevel=4)


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted model. Spark DataFrames are handled on the cluster; pandas and Arrow data here, with no JVM."""

    fit: Fit

    @property
    def summary(self) -> dict[str, Any]:
        """What metrics.json holds. A loaded model has the part that is in its file's footer."""
        return self.fit.model.summary | self.fit.details

    @property
    def converged(self) -> bool:
        return self.summary["converged"]

    @property
    def coefficients(self) -> Any:
        """coefficients.parquet, as a pandas DataFrame."""
        return self.fit.model.table().to_pandas()

    @keywords_in_errors()
    def predict(self, data: Any, keep: list[str] | None = None, explain: int = 0) -> Any:
        """The same kind of table, with `prediction` and `probability` added."""

        def bound(outline: Outline) -> Predictor:
            return Predictor.bind(self.fit.model, outline, CellOptions(), tuple(keep or ()), explain)

        if is_spark_frame(data):
            from lr_spark.spark.frames import FrameSource
            from lr_spark.spark.scoring import scored

            source = FrameSource(data)
            return scored(source, bound(source.outline))[0]
        table, counts = arrow_table(data), Counts()
        predictor = bound(_outline_of(table))
        batches = predictor.predict(table_batches(table, predictor.columns), counts)
        added = pa.Table.from_batches([batch.select(predictor.added.names) for batch in batches], predictor.added)
        judging.log_counts(counts)
        _warn_of_unseen(counts)
        if hasattr(data, "iloc"):
            kept = data.iloc[:, [table.column_names.index(name) for name in predictor.kept]]
            return kept.assign(
                **{name: column.to_numpy() for name, column in zip(added.column_names, added.columns, strict=True)}
            )
        return pa.table([*table.select(predictor.kept).columns, *added.columns], [*predictor.kept, *added.column_names])

    @keywords_in_errors()
    def evaluate(
        self, data: Any, label: str | None = None, weight: str | None = None, missing: str = "error"
    ) -> dict[str, Any]:
        """What `lr-spark evaluate` prints."""
        model, data = self.fit.model, data if is_spark_frame(data) else arrow_table(data)

        def measure(source: Source) -> Evaluation:
            outline = _outline_of(data) if isinstance(data, pa.Table) else source.outline
            scorer = Scorer.bind(model, outline, CellOptions()).with_labels(outline, label, weight)
            return judging.evaluate(source, scorer, missing == "drop")

        evaluation = with_source(data, None, measure)
        _warn_of_unseen(evaluation.counts)
        return judging.evaluation_report(model, evaluation)

    @keywords_in_errors()
    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        with Session() as session:
            output = session.place(os.fspath(path))
            check_model_output(output, overwrite)
            save_model(self.fit, output)

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self.summary))

    def _repr_html_(self) -> str:
        table = self.coefficients.drop(columns=["column", "level"]).to_html(max_rows=60, index=False, na_rep="")
        return f"<p>{'<br>'.join(map(html.escape, summary_lines(self.summary)))}</p>{table}"


@keywords_in_errors()
def train(data: Any, *, validation: Any = None, warm_start: "Model | str | None" = None, **options: Any) -> Model:
    """Fit a model to a Spark, pandas or Arrow table of raw columns. The options and their defaults are the job's.

    Raises InputError for bad data or options, and RejectedModel where the job would exit with 3.
    """
    chosen = FitOptions.of(**options)
    chosen.check_held_out(validation is not None)
    earlier = warm_start if warm_start is None or isinstance(warm_start, Model) else load(warm_start)

    def run(source: Source, other: Source | None = None) -> Fit:
        return pipeline.train(source, chosen, earlier.fit.model if earlier else None, other)

    def run_validated(source: Source) -> Fit:
        return with_source(validation, chosen.partitions, lambda other: run(source, other))

    return Model(with_source(data, chosen.partitions, run if validation is None else run_validated))


@keywords_in_errors()
def load(path: str | os.PathLike[str]) -> Model:
    with Session() as session:
        return Model(Fit(load_model(session.model_place(os.fspath(path))), {}))
