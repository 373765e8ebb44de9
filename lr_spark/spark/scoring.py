"""Score a DataFrame."""

from functools import partial

import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from lr_spark.features.source import Batches, regrouped
from lr_spark.model.scoring import Counts, Predictor
from lr_spark.spark.sources import FrameSource
from lr_spark.spark.types import arrow_schema, conformed, spark_schema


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
