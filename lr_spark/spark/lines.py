"""CSV and LIBSVM on any file system: Spark streams the raw lines, and our readers parse them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from lr_spark.features.source import Batches, Outline, regrouped
from lr_spark.formats.csv_layout import Layout
from lr_spark.formats.files import File, Split
from lr_spark.formats.reader import SplitReader
from lr_spark.formats.storage import Storage
from lr_spark.spark.session import private_copy
from lr_spark.spark.sources import FrameSource
from lr_spark.spark.types import arrow_schema, conformed, spark_schema


def literal_path(path: str) -> str:
    """Spark reads every path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", f"file:{path}" if path.startswith("/") else path)


@dataclass(frozen=True)
class LineDecoder:
    reader: SplitReader
    files: dict[str, tuple[File, Layout | None]]  # by path; a file that may be split has its layout
    split_bytes: int

    def decode(self, columns: list[str], batches: Batches) -> Batches:
        for (uri, start), runs in groupby(_runs(regrouped(batches)), key=lambda run: run[0]):
            file, layout = self.files[unquote(urlsplit(uri).path)]
            split = Split.whole(file) if file.compression else Split(file, start, start + self.split_bytes)
            yield from self.reader.read_text((data for _, data in runs), split, columns, layout)


def _runs(batches: Batches) -> Iterator[tuple[tuple[str, int], bytes]]:
    """The bytes of consecutive lines of one split, with its path and start."""
    previous = None
    for lines, paths, starts in (batch.columns for batch in batches if len(batch)):
        changes = pc.or_(pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        edges = np.concatenate([[0], np.flatnonzero(changes.to_numpy(zero_copy_only=False)) + 1, [len(lines)]])
        joined = pc.binary_join(pa.ListArray.from_arrays(edges.astype(np.int32), lines), pa.scalar(b"\n", lines.type))
        for first, data in zip(edges.tolist(), joined.to_pylist(), strict=False):
            key = (paths[first].as_py(), starts[first].as_py())
            yield key, b"\n" + data if key == previous else data
            previous = key


class LineSource(FrameSource):
    def __init__(
        self,
        spark: SparkSession,
        storage: Storage,
        files: list[File],
        reader: SplitReader,
        outline: Outline,
        splittable: bool,
        partitions: int | None,
    ) -> None:
        share = sum(file.size for file in files) // (partitions or spark.sparkContext.defaultParallelism) + 1
        size = min(share, 2**27) if splittable else max(file.size for file in files)
        private = private_copy(
            spark, {"spark.sql.files.maxPartitionBytes": size, "spark.sql.files.openCostInBytes": size}
        )
        lines = private.read.option("lineSep", "\n").text([literal_path(file.path) for file in files])
        frame = lines.selectExpr("cast(value as binary)", "_metadata.file_path", "_metadata.file_block_start")
        super().__init__(frame, partitions, outline)
        known = {
            re.sub(r"^\w+:(//[^/]*)?", "", file.path): (
                file,
                reader.layout(storage.head(file), file) if file.size > size else None,
            )
            for file in files
        }
        self.decoder = LineDecoder(reader, known, size)

    def encoded(self, columns: list[str]) -> tuple[DataFrame, Callable[[Batches], Batches]]:
        return self.frame, partial(self.decoder.decode, columns)

    def parsed(self) -> FrameSource:
        """As a DataFrame of its columns."""
        schema = spark_schema(self.outline.schema)
        decode = partial(self.decoder.decode, self.outline.schema.names)
        frame = self.frame.mapInArrow(partial(conformed, decode, arrow_schema(schema)), schema)
        return FrameSource(frame, self.partitions, self.outline)
