"""Delimited text, parsed by Arrow. Every cell stays text; `features` decides what it means."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from lr_spark.errors import InputError, SplitInsideQuotes, first_line
from lr_spark.features.names import bind_columns, listed
from lr_spark.features.source import Batches
from lr_spark.formats.csv_layout import LINES_SEARCHED, Layout
from lr_spark.formats.files import Split
from lr_spark.formats.text import after_last_line, whole_records

END_MARK = "\x00end"


def read_csv(pieces: Iterable[bytes], split: Split, layout: Layout, columns: list[str], every: bool) -> Batches:
    path, skip = split.file.path, 0 if split.start else layout.lines_above_data
    own = bind_columns(layout.names, columns, every, path)
    for data in whole_records(pieces, layout.encoding, path, _after_last_record):
        if skip:
            lines = data.splitlines(keepends=True)
            data, skip = b"".join(lines[skip:]), max(0, skip - len(lines))
        try:
            table = _parsed(data, layout, path)
        except InputError:
            if not split.is_whole and b'"' in data:
                raise SplitInsideQuotes from None
            raise
        table = _tidied(table, layout, path, padded=b" " in data or (b"\t" in data and layout.sep != "\t"))
        yield from table.select(own).rename_columns(columns).combine_chunks().to_batches()


def _after_last_record(data: bytes) -> int:
    """The last line end with an even number of quotes before it. A lone quote, as in 5" disk, may leave none."""
    last = end = after_last_line(data)
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    for _ in range(LINES_SEARCHED):
        if quotes % 2 == 0:
            return end or last
        earlier = data.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', earlier, end), earlier
    return last


def _parsed(data: bytes, layout: Layout, path: str) -> pa.Table:
    sep, ragged = layout.sep, []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(sep + ' \t"\x1a'):
            ragged.append(row)
        return "error" if ragged else "skip"

    if layout.padded_quotes:
        data = re.sub(rb"(^|\n|" + re.escape(sep.encode()) + rb') +"', rb'\1"', data)
    # Arrow accepts a quote that never closes. It would swallow this last row, which is how we learn of it.
    data += ("\n" + sep.join([END_MARK] * len(layout.names)) + "\n").encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=layout.names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=sep, newlines_in_values=True, invalid_row_handler=on_ragged),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{path} cannot be read as CSV: {first_line(error)}. Check --format.") from None
        if END_MARK not in ragged[0].text:
            raise InputError(
                f"{path} has a row of {ragged[0].actual_columns} fields where {len(layout.names)} are expected: "
                f"{ragged[0].text[:120]!r}. Correct or quote it, or check --sep and --skip-rows."
            ) from None
    if ragged or table.column(0)[-1].as_py() != END_MARK:
        opened = ragged[0].text if ragged else table.columns[-1][-1].as_py()
        raise InputError(f"{path} has a quote that never closes, near {opened.splitlines()[0][:80]!r}. Close it.")
    return table[:-1]


def _tidied(table: pa.Table, layout: Layout, path: str, padded: bool) -> pa.Table:
    """Without padding and empty rows."""
    if padded:
        trimmed = [pc.ascii_trim_whitespace(column) for column in table.columns]
        table = pa.table([pc.if_else(pc.equal(c, ""), None, c) if _has(c, "") else c for c in trimmed], layout.names)
    if all(column.null_count for column in table.columns):
        filled = table.column(0).is_valid()
        for column in table.columns[1:]:
            filled = pc.or_(filled, column.is_valid())
        table = table.filter(filled)
    named = [name for name in layout.names if not name.startswith("(unnamed ")][::-1][:3]
    if all(_has(table[name], name) for name in named):
        rows = table.filter(pc.equal(table[named[0]], named[0]))
        if all(_has(rows[name], name) for name in named):
            raise InputError(f"{path} repeats its header, {listed(layout.names, 4)}, among the rows. Delete that line.")
    return table


def _has(column: pa.ChunkedArray, value: str) -> bool:
    return bool(pc.any(pc.equal(column, value)).as_py())
