"""DataFrames: read through Spark's own readers, filtered by --where, and scored."""

import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam, StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructField, StructType

from lr_spark.errors import SourceChanged
from lr_spark.features.columns import Column, Kind
from lr_spark.features.kinds import head_censuses, shown_decimal_comma
from lr_spark.features.scalars import stray_error, to_floats
from lr_spark.features.shapes import Shape
from lr_spark.features.source import Batches, regrouped
from lr_spark.formats.files import File
from lr_spark.model.scoring import Counts, Predictor
from lr_spark.options import CellOptions, InputOptions, assignments
from lr_spark.progress import log
from lr_spark.spark.failures import plain_errors
from lr_spark.spark.lines import literal_path
from lr_spark.spark.session import private_copy
from lr_spark.spark.sources import SHARD_BYTES, FrameSource
from lr_spark.spark.types import arrow_schema, conformed, spark_schema

T = TypeVar("T")
READER_DEFAULTS = {"json": {"mode": "FAILFAST"}, "xml": {"mode": "FAILFAST"}}  # Spark's would make bad rows null
SETTINGS: dict[str, object] = {
    "spark.sql.codegen.maxFields": 400,  # above it Spark reads Parquet row by row
    "spark.sql.files.maxPartitionBytes": SHARD_BYTES,  # smaller cuts leave splits that hold no row group
}


def read_frame(
    spark: SparkSession, paths: list[str], file_format: str | None, base: str | None, options: InputOptions
) -> DataFrame:
    given = READER_DEFAULTS.get(file_format or "", {}) | assignments("reader_option", options.reader_option)
    if base:
        given.setdefault("basePath", f"file:{base}" if base.startswith("/") else base)
    unset = {key: value for key, value in SETTINGS.items() if spark.conf.get(key, None) is None}
    reader = private_copy(spark, unset).read.options(**given)
    if options.table:
        return reader.table(options.table)
    return reader.format(file_format or "parquet").load([literal_path(path) for path in paths] or None)


def consistently(frame: DataFrame, partitions: int | None, action: Callable[[FrameSource], T]) -> T:
    """Run an action on a DataFrame and free what it staged.

    A DataFrame is normally read once. If part of it must be read again and differs, as after `rand` or `sample`, the
    action starts over on a copy that Spark stores.
    """
    with plain_errors():
        try:
            with closing(FrameSource(frame, partitions)) as source:
                return action(source)
        except SourceChanged:
            log.info("The DataFrame is not deterministic: starting again from a stored copy")
        # The filter makes it a plan of our own, so that unpersisting leaves the caller's cache alone.
        stored = frame.where(f"'{uuid.uuid4().hex}' is not null").persist(StorageLevel.DISK_ONLY)
        try:
            with closing(FrameSource(stored, partitions)) as source:
                return action(source)
        finally:
            stored.unpersist()


def matching_files(spark: SparkSession, files: list[File], where: str) -> list[File] | None:
    """The files whose key=value folders meet the condition; None if it needs other columns."""
    keys = list(files[0].partition)
    if not keys:
        return None
    distinct = list({tuple(file.partition.values()) for file in files})
    columns = {
        key: pa.array(values, pa.string()) for key, values in zip(keys, zip(*distinct, strict=True), strict=True)
    }
    text = spark.createDataFrame(distinct, spark_schema(pa.table(columns).schema))
    source = FrameSource(text.coalesce(1))
    source.outline = replace(source.outline, cells="text", head=pa.RecordBatch.from_pydict(columns))
    try:
        kept = {tuple(row) for row in filtered(source, where, CellOptions()).frame.collect()}
    except AnalysisException:
        return None
    return [file for file in files if tuple(file.partition.values()) in kept]


def filtered(source: FrameSource, where: str, spelling: CellOptions) -> FrameSource:
    """In a CSV the condition sees numbers and dates as such, while the rows keep their text."""
    outline, frame = source.outline, source.frame
    if outline.head is None:
        return FrameSource(frame.where(where), source.partitions, outline)
    named = [name for name in outline.schema.names if name.casefold() in where.replace("``", "`").casefold()]
    censuses = head_censuses(outline.head, named, spelling)
    spelling = CellOptions(
        decimal=spelling.decimal or shown_decimal_comma(censuses),
        null_value=spelling.null_value,
        date_format=spelling.date_format,
    )
    kinds = {name: kind for name in named for kind in (Kind.NUMBER, Kind.DATE) if censuses[name].mostly(kind)}
    kinds |= {name: Kind.BOOLEAN for name in named if set(censuses[name].cells) == {Shape.BOOLEAN}}
    raw = [f"_raw{index}" for index in range(len(outline.schema))]
    types = {name: TYPED.get(kinds.get(name), pa.string()) for name in named}
    schema = spark_schema(pa.schema([*((name, pa.string()) for name in raw), *types.items()]))
    typed = frame.mapInArrow(partial(_with_typed_copies, raw, named, kinds, spelling), schema)
    return FrameSource(typed.where(where).select(*raw).toDF(*outline.schema.names), source.partitions, outline)


TYPED: dict[Kind | None, pa.DataType] = {
    Kind.NUMBER: pa.float64(),
    Kind.DATE: pa.timestamp("us"),
    Kind.BOOLEAN: pa.bool_(),
}


def _with_typed_copies(
    raw: list[str], named: list[str], kinds: dict[str, Kind], spelling: CellOptions, batches: Batches
) -> Batches:
    for batch in batches:
        copies = [
            _typed(batch.column(name), Column(name, kinds[name]), spelling) if name in kinds else batch.column(name)
            for name in named
        ]
        yield pa.RecordBatch.from_arrays([*batch.columns, *copies], raw + named)


def _typed(cells: pa.Array, column: Column, spelling: CellOptions) -> pa.Array:
    values, census = to_floats(cells, column, spelling)
    if census and (error := stray_error(column, census, spelling)):
        raise error
    if column.kind is Kind.DATE:
        return pa.array((values * 86_400e3).round() * 1000, from_pandas=True).cast(pa.int64()).cast(TYPED[column.kind])
    return pa.array(values, from_pandas=True).cast(TYPED[column.kind])


class _CountsParam(AccumulatorParam[Counts]):
    def zero(self, value: Counts) -> Counts:
        return Counts()

    def addInPlace(self, value1: Counts, value2: Counts) -> Counts:
        return value1.merge(value2)


def scored(source: FrameSource, predictor: Predictor) -> tuple[DataFrame, Accumulator[Counts]]:
    """Lazy, like any DataFrame. The accumulator counts missing and unseen values once it has run."""
    types = {field.name: field.dataType for field in source.frame.schema}
    schema = StructType([*(StructField(name, types[name]) for name in predictor.kept), *spark_schema(predictor.added)])
    counts = source.context.accumulator(Counts(), _CountsParam())
    score = partial(conformed, partial(_score, predictor, counts), arrow_schema(schema))
    return source.selected(predictor.columns).mapInArrow(score, schema), counts


def _score(predictor: Predictor, total: Accumulator[Counts], batches: Batches) -> Batches:
    counts = Counts()
    named = regrouped(pa.RecordBatch.from_arrays(batch.columns, predictor.columns) for batch in batches)
    yield from predictor.predict(named, counts)
    total.add(counts)
