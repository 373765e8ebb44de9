"""Look at the start of an input's files: how they are written, and which columns they have."""

from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from lr_spark.errors import InputError, SplitInsideQuotes
from lr_spark.features.source import Outline
from lr_spark.formats import libsvm
from lr_spark.formats.csv_layout import SEPARATORS, Csv
from lr_spark.formats.files import File, Split
from lr_spark.formats.parquet import schema_of
from lr_spark.formats.reader import SplitReader, reading, with_partition
from lr_spark.formats.text import HEAD_BYTES, after_last_line
from lr_spark.options import InputOptions
from lr_spark.workflow.engine import Place
from lr_spark.workflow.listing import Listing

HEAD_ROWS = 2000


@dataclass(frozen=True)
class Expected:
    """What the command knows of its input beforehand."""

    header_has: tuple[str, ...]
    spelling: dict[str, Any] = field(default_factory=dict)  # a model's
    vector_size: int = 0
    every_column: bool = False
    scores_to: Place | None = None


@dataclass(frozen=True)
class Outlined:
    listing: Listing
    reader: SplitReader
    outline: Outline
    spelling: dict[str, Any]

    @property
    def can_cut_at_lines(self) -> bool:
        return "a\n".encode(self.spelling["encoding"]).endswith(b"a\n")


def outlined(listing: Listing, file_format: str, options: InputOptions, expected: Expected) -> Outlined:
    first, encoding = listing.files[0], options.encoding or expected.spelling.get("encoding") or "utf-8"
    spelling = {"format": file_format, "encoding": encoding}
    if file_format == "parquet":
        with reading(first.path):
            reader, outline = SplitReader(None, expected.every_column), Outline(schema_of(first.path))
    elif file_format == "libsvm":
        reader, outline = SplitReader(libsvm.Libsvm(encoding, expected.vector_size)), Outline(libsvm.SCHEMA, "libsvm")
    else:
        csv = _expected_csv(options, expected, encoding)
        reader = SplitReader(csv, expected.every_column)
        outline, sep = _csv_outline(listing, reader)
        spelling |= {"sep": sep, "no_header": csv.no_header}
    return Outlined(listing, reader, _with_folder_columns(outline, first), spelling)


def _expected_csv(options: InputOptions, expected: Expected, encoding: str) -> Csv:
    stored = expected.spelling
    no_header = bool(stored.get("no_header") if options.no_header is None else options.no_header)
    sep = options.sep or (stored.get("sep") if no_header else None)
    separators = (sep,) if sep else tuple(dict.fromkeys([stored.get("sep", ","), *SEPARATORS]))
    return Csv(expected.header_has, separators, encoding, no_header, options.skip_rows)


def _with_folder_columns(outline: Outline, file: File) -> Outline:
    schema, head = outline.schema, outline.head
    for key in file.partition:
        schema = schema if key in schema.names else schema.append(pa.field(key, pa.string()))
    if head is not None:
        (head,) = with_partition([head], file, schema.names)
    return replace(outline, schema=schema, head=head)


def _csv_outline(listing: Listing, reader: SplitReader) -> tuple[Outline, str]:
    for file in listing.files:
        with reading(file.path):
            data = listing.place.storage.head(file)
        if (layout := reader.layout(data, file)) is None:
            continue
        schema = pa.schema([(name, pa.string()) for name in layout.names])
        if len(data) >= HEAD_BYTES:
            data = data[: after_last_line(data)]
        try:
            head = next(reader.read_text(iter([data]), Split.whole(File(file.path, 0, 0)), schema.names, layout), None)
        except (InputError, SplitInsideQuotes):
            head = None  # it may only have been cut short; the full read reports real faults
        empty = pa.RecordBatch.from_pylist([], schema)
        return Outline(schema, "text", empty if head is None else head[:HEAD_ROWS]), layout.sep
    raise InputError(f"{listing.place.path} has no rows. Check the path and --skip-rows.")
