"""One way to read a split of any format that Arrow decodes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from lr_spark.errors import DISK_FULL, InputError, SourceChanged, first_line
from lr_spark.features.source import Batches, regrouped
from lr_spark.formats.csv import read_csv
from lr_spark.formats.csv_layout import Csv, Layout
from lr_spark.formats.files import File, Split
from lr_spark.formats.libsvm import Libsvm
from lr_spark.formats.parquet import read_parquet
from lr_spark.formats.text import HEAD_BYTES, local_head, raw_pieces

TextFormat = Csv | Libsvm


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None) in DISK_FULL:
            raise
        raise InputError(
            f"Cannot read {path}: {first_line(error).rstrip('.')}. Check the file and --format; "
            "on a cluster, a local path must be the same on every node."
        ) from None


@dataclass(frozen=True)
class SplitReader:
    text_format: TextFormat | None  # None for Parquet
    every_column: bool = False

    def read_local(self, splits: Iterable[Split], columns: list[str]) -> Batches:
        return regrouped(batch for split in splits for batch in self._read_local(split, columns))

    def _read_local(self, split: Split, columns: list[str]) -> Batches:
        file = split.file
        with reading(file.path):
            if (now := os.stat(file.path)).st_size != file.size or abs(now.st_mtime - file.modified) > 1:
                raise SourceChanged(f"{file.path} changed during the run. Run again once it is complete.")
            if self.text_format is None:
                own = [name for name in columns if name not in file.partition]
                yield from with_partition(read_parquet(split, own, self.every_column), file, columns)
            else:
                layout = self.layout(local_head(file), file) if split.start else None
                yield from self.read_text(raw_pieces(split), split, columns, layout)

    def layout(self, head: bytes, file: File) -> Layout | None:
        return self.text_format.layout(head, file.path) if isinstance(self.text_format, Csv) else None

    def read_text(self, pieces: Iterator[bytes], split: Split, columns: list[str], layout: Layout | None) -> Batches:
        """A split that does not begin its file needs the file's layout."""
        own = [name for name in columns if name not in split.file.partition]
        if isinstance(self.text_format, Libsvm):
            yield from with_partition(self.text_format.read(pieces, split, own), split.file, columns)
            return
        first = next(pieces, b"")
        if layout := layout or self.layout(first[:HEAD_BYTES], split.file):
            batches = read_csv(chain([first], pieces), split, layout, own, self.every_column)
            yield from with_partition(batches, split.file, columns)


def with_partition(batches: Iterable[pa.RecordBatch], file: File, columns: list[str]) -> Batches:
    """The columns that the batches lack come from the file's key=value folders."""
    for batch in batches:
        if batch.num_columns < len(columns):
            arrays = {key: pa.repeat(pa.scalar(text, pa.string()), len(batch)) for key, text in file.partition.items()}
            arrays |= dict(zip(batch.schema.names, batch.columns, strict=True))
            batch = pa.RecordBatch.from_arrays([arrays[name] for name in columns], columns)
        yield batch
