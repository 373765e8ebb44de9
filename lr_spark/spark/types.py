"""Between Spark's schemas and Arrow's."""

import inspect
from collections.abc import Callable

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from lr_spark.features.columns import is_ml_vector
from lr_spark.features.source import Batches

# Newer releases must be told the zone; older ones assume UTC.
_ZONE = {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_type).parameters else {}


def arrow_schema(schema: StructType) -> pa.Schema:
    return pa.schema([(field.name, _arrow_type(field.dataType)) for field in schema])


def _arrow_type(data_type: DataType) -> pa.DataType:
    try:
        return to_arrow_type(data_type, **_ZONE)  # type: ignore
    except TypeError:
        return pa.binary()  # no model can use it, and the error comes if one tries


def spark_schema(schema: pa.Schema) -> StructType:
    return StructType(
        [StructField(f.name, VectorUDT() if is_ml_vector(f.type) else from_arrow_type(f.type)) for f in schema]
    )


def conformed(function: Callable[[Batches], Batches], schema: pa.Schema, batches: Batches) -> Batches:
    """Spark wants the very types that it declared, down to the names of list items."""
    for batch in function(batches):
        arrays = [_as_type(column, field.type) for column, field in zip(batch.columns, schema, strict=True)]
        yield pa.RecordBatch.from_arrays(arrays, schema.names)


def _as_type(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    if column.type == wanted or pa.types.is_timestamp(wanted):
        return column
    if is_ml_vector(wanted):
        children = [column.field(field.name).cast(field.type) for field in wanted]
        return pa.StructArray.from_arrays(children, fields=list(wanted), mask=column.is_null())
    return column.cast(wanted)
