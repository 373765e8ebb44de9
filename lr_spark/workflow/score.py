"""`lr-spark predict` and `lr-spark evaluate`."""

from functools import partial
from typing import Any

import pyarrow as pa

from lr_spark.features.columns import is_ml_vector
from lr_spark.features.source import Source
from lr_spark.model.fitted import FittedModel
from lr_spark.model.scoring import Counts, Predictor, Scorer
from lr_spark.options import EvaluateOptions, PredictOptions
from lr_spark.progress import log, status
from lr_spark.scan.source import FileSource
from lr_spark.storage.base import Place
from lr_spark.training import judging
from lr_spark.workflow.expected import Expected
from lr_spark.workflow.inputs import open_input
from lr_spark.workflow.models import load_model
from lr_spark.workflow.outputs import refuse_overlap
from lr_spark.workflow.score_files import ScoreWriter
from lr_spark.workflow.score_folder import check_scores_output, publish_scores
from lr_spark.workflow.session import Session

SPARK_SCHEMA_KEY = "org.apache.spark.sql.parquet.row.metadata"


def _expected(model: FittedModel, label: str | None = None, needs_spark: bool = False) -> Expected:
    columns = model.encoding.columns
    return Expected(tuple(column.name for column in columns), label, model.file_options, columns, needs_spark)


def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    with Session(options.master, options.secrets) as session:
        model = load_model(session.place(options.model))
        return session.with_fallbacks(partial(_evaluate, session, model, options))


def _evaluate(session: Session, model: FittedModel, options: EvaluateOptions) -> dict[str, Any]:
    data = open_input(session, options, _expected(model, options.label or model.roles["label"]))
    outline = data.source.outline
    scorer = Scorer.bind(model, outline, options).with_labels(outline, options.label, options.weight)
    status("Evaluating")
    report = judging.evaluation_report(model, judging.evaluate(data.source, scorer, options.missing == "drop"))
    return report | ({"table_versions": {"input": data.table_version}} if data.table_version else {})


def predict(options: PredictOptions) -> None:
    with Session(options.master, options.secrets) as session:
        model = load_model(session.place(options.model))
        counts = session.with_fallbacks(partial(_predict, session, model, options))
        judging.log_counts(counts)
        log.info("Scored %s rows into %s", f"{counts['rows', 'rows']:,}", options.output)


def _predict(session: Session, model: FittedModel, options: PredictOptions) -> Counts:
    output, counts = session.place(options.output), Counts()
    check_scores_output(output, options.overwrite)
    data = open_input(session, options, _expected(model, needs_spark=not output.storage.is_direct))
    refuse_overlap(output, data.paths)
    predictor = Predictor.bind(model, data.source.outline, options, options.keep, options.explain)
    # A DataFrame may hold types that only Spark's writer knows.
    write = _write_in_tasks if output.storage.is_direct and isinstance(data.source, FileSource) else _write_by_spark
    status("Scoring")
    publish_scores(output, options.overwrite, partial(write, data.source, predictor, counts))
    return counts


def _write_in_tasks(source: Source, predictor: Predictor, counts: Counts, folder: Place) -> list[str]:
    kept = [pa.field(name, source.outline.schema.field(name).type) for name in predictor.kept]
    schema = pa.schema([*kept, *predictor.added])
    if any(is_ml_vector(field.type) for field in schema):
        from lr_spark.spark.types import spark_schema

        schema = schema.with_metadata({SPARK_SCHEMA_KEY: spark_schema(schema).json()})  # so Spark sees vectors again
    placement, read = source.placed(predictor.columns)
    written = placement.run(read, ScoreWriter(predictor, schema, folder).write)
    counts.merge(written.counts)
    return written.paths


def _write_by_spark(source: Source, predictor: Predictor, counts: Counts, folder: Place) -> list[str]:
    from lr_spark.spark.scoring import write_scores

    counts.merge(write_scores(source, predictor, folder))
    return sorted(entry.path for entry in folder.children() if entry.name.startswith("part-"))
