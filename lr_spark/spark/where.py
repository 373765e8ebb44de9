"""--where: a Spark SQL condition on key=value folders, or on rows."""

from functools import partial

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from lr_spark.features.cells import census_of, column_of, common_mark, floats_of
from lr_spark.features.columns import Column, Kind
from lr_spark.features.source import Batches, Outline
from lr_spark.formats.files import File
from lr_spark.options import CellOptions
from lr_spark.spark.sources import FrameSource
from lr_spark.spark.types import spark_schema

TYPED: dict[Kind | None, pa.DataType] = {
    Kind.NUMBER: pa.float64(),
    Kind.DATE: pa.timestamp("us"),
    Kind.BOOLEAN: pa.bool_(),
}


def matching_files(spark: SparkSession, files: list[File], where: str) -> list[File] | None:
    """The files whose key=value folders meet the condition; None if it needs other columns."""
    keys = list(files[0].partition)
    distinct = list({tuple(file.partition.values()) for file in files})
    columns = {
        key: pa.array(values, pa.string()) for key, values in zip(keys, zip(*distinct, strict=True), strict=True)
    }
    head = pa.RecordBatch.from_pydict(columns)
    text = spark.createDataFrame(distinct, spark_schema(head.schema))
    source = FrameSource(text.coalesce(1), outline=Outline(head.schema, "text", head))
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
    censuses = {name: census_of(name, outline.head.column(name), spelling) for name in named}
    mark = common_mark(censuses.values())
    found = [column_of(name, census, spelling, mark) for name, census in censuses.items() if census.total]
    kinds = {c.name: c for c in found if c.kind.is_scalar and set(censuses[c.name].truth_words) <= {"true", "false"}}
    raw = [f"_raw{index}" for index in range(len(outline.schema))]
    types = {name: TYPED[kinds[name].kind] if name in kinds else pa.string() for name in named}
    schema = spark_schema(pa.schema([*((name, pa.string()) for name in raw), *types.items()]))
    typed = frame.mapInArrow(partial(_with_typed_copies, raw, named, kinds, spelling), schema)
    return FrameSource(typed.where(where).select(*raw).toDF(*outline.schema.names), source.partitions, outline)


def _with_typed_copies(
    raw: list[str], named: list[str], kinds: dict[str, Column], spelling: CellOptions, batches: Batches
) -> Batches:
    for batch in batches:
        copies = [
            _typed(batch.column(name), kinds[name], spelling) if name in kinds else batch.column(name) for name in named
        ]
        yield pa.RecordBatch.from_arrays([*batch.columns, *copies], raw + named)


def _typed(cells: pa.Array, column: Column, spelling: CellOptions) -> pa.Array:
    values = floats_of(cells, column, spelling)
    if column.kind is Kind.DATE:
        return pa.array((values * 86_400e3).round() * 1000, from_pandas=True).cast(pa.int64()).cast(TYPED[column.kind])
    return pa.array(values, from_pandas=True).cast(TYPED[column.kind])
