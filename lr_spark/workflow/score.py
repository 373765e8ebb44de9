"""`lr-spark predict` and `lr-spark evaluate`."""

from functools import partial
from typing import Any

import pyarrow as pa

from lr_spark.features.columns import Kind, is_ml_vector
from lr_spark.features.source import MemorySource, Source
from lr_spark.model.fitted import FittedModel
from lr_spark.model.score_files import ScoreWriter
from lr_spark.model.scoring import Counts, Predictor, Scorer
from lr_spark.options import EvaluateOptions, PredictOptions
from lr_spark.progress import log, status
from lr_spark.training import judging
from lr_spark.workflow.engine import Engine, Place
from lr_spark.workflow.inputs import open_input
from lr_spark.workflow.models import load_model
from lr_spark.workflow.outlining import Expected
from lr_spark.workflow.publishing import check_scores_output, publishing_scores, refuse_overlap

SPARK_SCHEMA_KEY = "org.apache.spark.sql.parquet.row.metadata"


def _expected(model: FittedModel, **more: Any) -> Expected:
    columns = model.encoding.columns
    size = max((column.size for column in columns if column.kind is Kind.LIBSVM), default=0)
    return Expected(tuple(column.name for column in columns), model.spelling, size, **more)


def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    with Engine(options.master) as engine:
        model = load_model(engine.place(options.model))

        def run() -> dict[str, Any]:
            source = open_input(engine, options, _expected(model)).source
            scorer = Scorer.bind(model, source.outline, options).with_labels(
                source.outline, options.label, options.weight
            )
            status("Evaluating")
            return judging.evaluation_report(model, judging.evaluate(source, scorer, options.missing == "drop"))

        return engine.retrying_unsplit(run)


def predict(options: PredictOptions) -> None:
    with Engine(options.master) as engine:
        model, output = load_model(engine.place(options.model)), engine.place(options.output)
        check_scores_output(output, options.overwrite)

        def run() -> Counts:
            expected = _expected(model, every_column=not options.keep, scores_to=output)
            data = open_input(engine, options, expected)
            refuse_overlap(output, data.paths)
            predictor = Predictor.bind(model, data.source.outline, options, options.keep, options.explain)
            status("Scoring")
            with publishing_scores(output, options.overwrite) as staging:
                return _write(data.source, predictor, staging)

        counts = engine.retrying_unsplit(run)
        judging.log_counts(counts)
        log.info("Scored %s rows into %s", f"{counts['rows', 'rows']:,}", options.output)


def _write(source: Source, predictor: Predictor, folder: Place) -> Counts:
    if isinstance(source, MemorySource):
        return source.reduce(predictor.columns, partial(_writer(source, predictor, folder).write, 0))
    from lr_spark.spark.scoring import scored
    from lr_spark.spark.sources import FileSource, FrameSource

    if isinstance(source, FileSource):
        return source.reduce_numbered(predictor.columns, _writer(source, predictor, folder).write)
    assert isinstance(source, FrameSource)
    frame, counts = scored(source, predictor)
    frame.write.mode("append").parquet(f"file:{folder.path}" if folder.is_local else folder.path)
    return counts.value


def _writer(source: Source, predictor: Predictor, folder: Place) -> ScoreWriter:
    kept = [source.outline.schema.field(name).with_nullable(True) for name in predictor.kept]
    schema = pa.schema([*kept, *predictor.added])
    if any(is_ml_vector(field.type) for field in schema):
        from lr_spark.spark.types import spark_schema

        schema = schema.with_metadata({SPARK_SCHEMA_KEY: spark_schema(schema).json()})  # so Spark sees vectors again
    return ScoreWriter(predictor, schema, folder.path)
