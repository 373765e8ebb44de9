"""Parquet, decoded by Arrow a few pages at a time."""

import mmap
import tempfile
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from lr_spark.features.names import bind_columns
from lr_spark.features.source import BATCH_BYTES, Batches
from lr_spark.formats.files import Split, scratch_roots

FEWEST_ROWS = 2048  # Python's cost is for each column of each batch
MOST_STREAMED_COLUMNS = 40  # streaming holds a dictionary and a page of each: up to 3 MB a column
SLICE_BYTES = 4 * 2**20


def open_parquet(path: str) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us")


def schema_of(path: str) -> pa.Schema:
    with open_parquet(path) as file:
        # Spark's INT96 timestamps are instants, though the file does not say so.
        instants = {file.schema.column(i).path for i, c in enumerate(file.schema) if c.physical_type == "INT96"}
        fields = [f.with_type(pa.timestamp("us", "UTC")) if f.name in instants else f for f in file.schema_arrow]
        return pa.schema(fields, file.schema_arrow.metadata)


def _decoded_size(group: pq.RowGroupMetaData) -> int:
    """Encoded sizes say little about memory, so count values."""
    return 8 * sum(group.column(leaf).num_values for leaf in range(group.num_columns))


def decoded_size(path: str) -> int:
    metadata = pq.read_metadata(path)
    return sum(_decoded_size(metadata.row_group(index)) for index in range(metadata.num_row_groups))


def read_parquet(split: Split, columns: list[str], every: bool) -> Batches:
    """The row groups whose middle lies in the split."""
    with open_parquet(split.file.path) as file:
        own = bind_columns(file.schema_arrow.names, columns, every, split.file.path)
        metadata, before = file.metadata, 0
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            middle = (before + group.num_rows / 2) / max(1, metadata.num_rows) * split.file.size
            before += group.num_rows
            if group.num_rows and split.start <= middle < split.end:
                for batch in _group_batches(file, index, own):
                    if batch.schema.names != columns:
                        batch = pa.RecordBatch.from_arrays([batch.column(name) for name in own], columns)
                    yield batch


def _group_batches(file: pq.ParquetFile, index: int, columns: list[str]) -> Batches:
    group = file.metadata.row_group(index)
    size = _decoded_size(group)
    batches = max(1, min(-(-size // BATCH_BYTES), group.num_rows // FEWEST_ROWS))
    rows = -(-group.num_rows // batches)
    if batches == 1 or len(columns) <= MOST_STREAMED_COLUMNS:
        return file.iter_batches(rows, [index], columns, use_threads=False)
    return iter(_mapped_group(file, index, columns, size).to_batches(rows))


def _mapped_group(file: pq.ParquetFile, index: int, columns: list[str], size: int) -> pa.Table:
    """Decode a few columns at a time into a scratch file, and map it."""
    step, edges = max(1, len(columns) * SLICE_BYTES // size), [0]
    with tempfile.TemporaryFile(dir=scratch_roots()[0]) as scratch:
        for start in range(0, len(columns), step):
            piece = file.read_row_group(index, columns[start : start + step], use_threads=False)
            with pa.ipc.new_stream(scratch, piece.schema.remove_metadata()) as writer:
                writer.write_table(piece)
            edges.append(scratch.tell())
        scratch.flush()
        mapped = pa.py_buffer(mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ))
    pieces = [pa.ipc.open_stream(mapped[start:end]).read_all() for start, end in pairwise(edges)]
    return pa.table([c for piece in pieces for c in piece.columns], [n for piece in pieces for n in piece.column_names])
