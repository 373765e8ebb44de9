"""coefficients.parquet as a table and a footer. Light on imports, so that `show` starts quickly."""

import json
import math
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lr_spark.errors import InputError

FILE_NAME = "coefficients.parquet"
FORMAT_VERSION = 1
FOOTER_KEY = b"lr_spark"
INTERCEPT = "(intercept)"


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: a number that is not finite becomes null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [finite(each) for each in item]
        item = item.item() if hasattr(item, "item") else item
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=indent)


def parquet_bytes(table: pa.Table, footer: dict[str, Any] | None = None) -> bytes:
    if footer is not None:
        table = table.replace_schema_metadata({FOOTER_KEY: to_json({"format_version": FORMAT_VERSION, **footer})})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=["column", "class"], write_statistics=False)
    return sink.getvalue().to_pybytes()


def read_table(data: bytes, where: str, columns: list[str] | None = None) -> tuple[pa.Table, dict[str, Any]]:
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(columns)
        footer = json.loads(table.schema.metadata[FOOTER_KEY])
    except (pa.ArrowException, OSError, KeyError, TypeError):
        raise InputError(f"{where} is not an lr_spark model. Name a folder that `lr-spark train` wrote.") from None
    if footer["format_version"] > FORMAT_VERSION:
        raise InputError(f"{where} has format version {footer['format_version']}. Upgrade lr_spark to read it.")
    return table, footer
