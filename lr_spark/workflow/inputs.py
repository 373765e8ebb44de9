"""Open an input by the fastest route that it allows."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from lr_spark.errors import InputError, SplitInsideQuotes
from lr_spark.features.source import MemorySource, Outline, Source
from lr_spark.formats import libsvm
from lr_spark.formats.csv import SEPARATORS, Csv
from lr_spark.formats.files import File, Split, deal
from lr_spark.formats.parquet import decoded_size, schema_of
from lr_spark.formats.reader import SplitReader, reading
from lr_spark.formats.text import HEAD_BYTES, after_last_line
from lr_spark.options import InputOptions
from lr_spark.workflow.engine import Engine, Place
from lr_spark.workflow.listing import Listing, list_input

if TYPE_CHECKING:
    from lr_spark.spark.sources import FrameSource

SMALL_BYTES = 32 * 2**20  # the driver reads this much sooner than Spark can
HEAD_ROWS = 2000
OUR_FORMATS = ("parquet", "csv", "libsvm")


@dataclass(frozen=True)
class Expected:
    """What the command knows of its input beforehand."""

    header_has: tuple[str, ...]
    spelling: dict[str, Any] = field(default_factory=dict)  # a model's
    vector_size: int = 0
    every_column: bool = False
    scores_to: Place | None = None


@dataclass(frozen=True)
class Input:
    source: Source
    spelling: dict[str, Any]  # how it is written, for the model to remember
    paths: list[str]  # its folders and files, which no output may overlap


def open_input(engine: Engine, options: InputOptions, expected: Expected) -> Input:
    if options.table:
        table = _through_spark(engine, [], None, options)
        return Input(table, {}, [re.sub("^file:/+", "/", unquote(uri)) for uri in table.frame.inputFiles()])
    place = engine.place(str(options.input), resolve_links=False)
    if options.format and options.format.lower() not in (*OUR_FORMATS, "tsv", "json", "jsonl", "orc"):
        roots = place.storage.matches(place.path)  # of a format such as Delta, whose files only its reader knows
        return Input(_through_spark(engine, roots, options.format, options), {}, roots)
    with reading(place.path):
        listing = list_input(place)
    file_format = listing.file_format(options.format, expected.spelling.get("format"))
    if options.reader_option and file_format in ("csv", "libsvm"):
        raise InputError(
            f"--reader-option is for Spark's readers. For {file_format} use --sep, --encoding and the like."
        )
    paths = [*listing.roots, *(file.path for file in listing.files)]
    if options.where and file_format in OUR_FORMATS and listing.files[0].partition:
        listing, options = _pruned(engine, listing, options)
    # Only on the local disk can tasks write scores themselves; elsewhere Spark must, from a DataFrame.
    as_frame = expected.scores_to is not None and not (expected.scores_to.is_local and place.is_local)
    by_spark = bool(options.where or options.reader_option or as_frame) or not place.is_local
    if file_format not in OUR_FORMATS or (file_format == "parquet" and by_spark):
        scanned = _through_spark(engine, listing.roots, file_format, options, listing)
        return Input(scanned, {"format": file_format}, paths)
    reader, outline, spelling = _described(listing, file_format, options, expected)
    splittable = file_format == "parquet" or (engine.split_text and _has_plain_line_ends(spelling["encoding"]))
    if by_spark:
        source = _from_lines(engine, listing, reader, outline, splittable, options, as_frame)
    elif options.distribute == "auto" and _is_small(listing, file_format):
        source = MemorySource(outline, [partial(reader.read_local, list(map(Split.whole, listing.files)))])
    else:
        from lr_spark.spark.sources import FileSource, shard_count

        context = engine.spark.sparkContext
        shards = deal(listing.files, shard_count(context, listing.size, options.partitions), splittable)
        source = FileSource(context, outline, reader, shards)
        engine.callback(source.close)
    return Input(source, spelling, paths)


def _has_plain_line_ends(encoding: str) -> bool:
    return "a\n".encode(encoding).endswith(b"a\n")


def _is_small(listing: Listing, file_format: str) -> bool:
    if listing.size > SMALL_BYTES:
        return False
    total = 0
    for file in listing.files:
        with reading(file.path):
            total += decoded_size(file.path) if file_format == "parquet" else file.size * (8 if file.compression else 1)
    return total <= SMALL_BYTES


def _pruned(engine: Engine, listing: Listing, options: InputOptions) -> tuple[Listing, InputOptions]:
    """A condition on key=value folders alone chooses files, and they keep the fast route."""
    from lr_spark.spark.frames import matching_files

    files = matching_files(engine.spark, listing.files, str(options.where))
    if files is None:
        return listing, options
    if not files:
        raise InputError(f"No folder of {listing.place.path} meets --where {options.where}. Check the condition.")
    return replace(listing, files=files, roots=[file.path for file in files]), replace(options, where=None)


def _described(
    listing: Listing, file_format: str, options: InputOptions, expected: Expected
) -> tuple[SplitReader, Outline, dict[str, Any]]:
    stored, first = expected.spelling, listing.files[0]
    spelling = {"format": file_format, "encoding": options.encoding or stored.get("encoding") or "utf-8"}
    if file_format == "parquet":
        reader = SplitReader(None, expected.every_column)
        with reading(first.path):
            outline = Outline(schema_of(first.path))
    elif file_format == "libsvm":
        reader = SplitReader(libsvm.Libsvm(spelling["encoding"], expected.vector_size))
        outline = Outline(libsvm.SCHEMA, "libsvm")
    else:
        no_header = bool(stored.get("no_header") if options.no_header is None else options.no_header)
        likely = dict.fromkeys([stored.get("sep", ","), *SEPARATORS])
        sep = options.sep or (stored.get("sep") if no_header else None)
        separators = (sep,) if sep else tuple(likely)
        csv = Csv(expected.header_has, separators, spelling["encoding"], no_header, options.skip_rows)
        reader = SplitReader(csv, expected.every_column)
        outline, sep = _csv_outline(listing, reader)
        spelling |= {"sep": sep, "no_header": no_header}
    schema = outline.schema
    for key in first.partition:
        schema = schema if key in schema.names else schema.append(pa.field(key, pa.string()))
    head = outline.head
    if head is not None:
        head = pa.RecordBatch.from_arrays(
            [
                *head.columns,
                *(
                    pa.repeat(pa.scalar(first.partition[key], pa.string()), len(head))
                    for key in schema.names[head.num_columns :]
                ),
            ],
            schema.names,
        )
    return reader, replace(outline, schema=schema, head=head), spelling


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


def _through_spark(
    engine: Engine, paths: list[str], file_format: str | None, options: InputOptions, listing: Listing | None = None
) -> "FrameSource":
    from lr_spark.spark.frames import read_frame
    from lr_spark.spark.sources import FrameSource

    base = listing.base if listing and listing.files[0].partition else None
    frame = read_frame(engine.spark, paths, file_format, base, options)
    source = FrameSource(frame.where(options.where) if options.where else frame, options.partitions)
    engine.callback(source.close)
    return source


def _from_lines(
    engine: Engine,
    listing: Listing,
    reader: SplitReader,
    outline: Outline,
    splittable: bool,
    options: InputOptions,
    as_frame: bool,
) -> Source:
    from lr_spark.spark.frames import filtered
    from lr_spark.spark.lines import LineSource

    lines = LineSource(
        engine.spark, listing.place.storage, listing.files, reader, outline, splittable, options.partitions
    )
    source = (
        filtered(lines.parsed(), options.where, options) if options.where else lines.parsed() if as_frame else lines
    )
    engine.callback(source.close)
    return source
