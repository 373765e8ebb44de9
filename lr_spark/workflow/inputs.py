"""Open an input by the fastest route that it allows."""

import re
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from lr_spark.errors import InputError
from lr_spark.features.source import MemorySource, Source
from lr_spark.formats.files import Split, deal
from lr_spark.formats.parquet import decoded_size
from lr_spark.formats.reader import reading
from lr_spark.options import InputOptions
from lr_spark.workflow.engine import Engine
from lr_spark.workflow.listing import Listing, list_input
from lr_spark.workflow.outlining import Expected, Outlined, outlined

if TYPE_CHECKING:
    from lr_spark.spark.sources import FrameSource

SMALL_BYTES = 32 * 2**20  # the driver reads this much sooner than Spark can
OUR_FORMATS = ("parquet", "csv", "libsvm")
LISTED_FORMATS = (*OUR_FORMATS, "tsv", "json", "jsonl", "orc")  # of others, such as Delta, only Spark knows the files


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
    if options.format and options.format.lower() not in LISTED_FORMATS:
        roots = place.storage.matches(place.path)
        return Input(_through_spark(engine, roots, options.format, options), {}, roots)
    with reading(place.path):
        listing = list_input(place)
    paths = [*listing.roots, *(file.path for file in listing.files)]
    return Input(*_open_files(engine, listing, options, expected), paths)


def _open_files(
    engine: Engine, listing: Listing, options: InputOptions, expected: Expected
) -> tuple[Source, dict[str, Any]]:
    file_format, local = listing.file_format(options.format, expected.spelling.get("format")), listing.place.is_local
    if options.reader_option and file_format in ("csv", "libsvm"):
        raise InputError(
            f"--reader-option is for Spark's readers. For {file_format} use --sep, --encoding and the like."
        )
    if options.where and file_format in OUR_FORMATS and listing.files[0].partition:
        listing, options = _pruned(engine, listing, options)
    # Only on the local disk can tasks write scores themselves; elsewhere Spark must, from a DataFrame.
    as_frame = expected.scores_to is not None and not (expected.scores_to.is_local and local)
    by_spark = bool(options.where or options.reader_option or as_frame) or not local
    if file_format not in OUR_FORMATS or (file_format == "parquet" and by_spark):
        return _through_spark(engine, listing.roots, file_format, options, listing), {"format": file_format}
    files = outlined(listing, file_format, options, expected)
    splittable = file_format == "parquet" or (engine.split_text and files.can_cut_at_lines)
    if by_spark:
        return _from_lines(engine, files, splittable, options, as_frame), files.spelling
    if options.distribute == "auto" and _is_small(listing, file_format):
        read = partial(files.reader.read_local, list(map(Split.whole, listing.files)))
        return MemorySource(files.outline, [read]), files.spelling
    return _on_executors(engine, files, splittable, options), files.spelling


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
    from lr_spark.spark.where import matching_files

    files = matching_files(engine.spark, listing.files, str(options.where))
    if files is None:
        return listing, options
    if not files:
        raise InputError(f"No folder of {listing.place.path} meets --where {options.where}. Check the condition.")
    return replace(listing, files=files, roots=[file.path for file in files]), replace(options, where=None)


def _through_spark(
    engine: Engine, paths: list[str], file_format: str | None, options: InputOptions, listing: Listing | None = None
) -> "FrameSource":
    from lr_spark.spark.frames import read_frame
    from lr_spark.spark.sources import FrameSource

    base = listing.base if listing and listing.files[0].partition else None
    frame = read_frame(engine.spark, paths, file_format, base, options)
    source = FrameSource(frame.where(options.where) if options.where else frame, options.partitions)
    return engine.enter_context(closing(source))


def _on_executors(engine: Engine, files: Outlined, splittable: bool, options: InputOptions) -> Source:
    from lr_spark.spark.sources import FileSource, shard_count

    context = engine.spark.sparkContext
    shards = deal(files.listing.files, shard_count(context, files.listing.size, options.partitions), splittable)
    return engine.enter_context(closing(FileSource(context, files.outline, files.reader, shards)))


def _from_lines(engine: Engine, files: Outlined, splittable: bool, options: InputOptions, as_frame: bool) -> Source:
    from lr_spark.spark.lines import LineSource
    from lr_spark.spark.where import filtered

    storage, found = files.listing.place.storage, files.listing.files
    lines = LineSource(engine.spark, storage, found, files.reader, files.outline, splittable, options.partitions)
    source = lines.parsed() if options.where or as_frame else lines
    return engine.enter_context(closing(filtered(source, options.where, options) if options.where else source))
