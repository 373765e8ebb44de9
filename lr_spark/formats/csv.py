"""Delimited text, parsed by Arrow. Every cell stays text; `features` decides what it means."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from lr_spark.errors import InputError, SplitInsideQuotes, first_line
from lr_spark.features.names import Names, folded, listed
from lr_spark.features.source import Batches
from lr_spark.formats.files import Split
from lr_spark.formats.text import after_last_line, decoded, whole_records

SEPARATORS = (",", ";", "\t", "|")
LINES_SEARCHED = 1000
END_MARK = "\x00end"


@dataclass(frozen=True)
class Layout:
    """Of one file."""

    sep: str
    names: tuple[str, ...]
    lines_above_data: int
    padded_quotes: bool


@dataclass(frozen=True)
class Csv:
    header_has: tuple[str, ...]  # the header is the first line with one of these names
    separators: tuple[str, ...] = SEPARATORS  # the earlier wins a tie
    encoding: str = "utf-8"
    no_header: bool = False
    skip_rows: int = 0

    def layout(self, head: bytes, path: str) -> Layout | None:
        """None for a file with no text."""
        text = "".join(decoded([head], self.encoding, path, final=False))
        lines = list(islice(io.StringIO(text, newline=""), self.skip_rows, self.skip_rows + LINES_SEARCHED))
        if not "".join(lines).strip():
            return None
        if self.no_header:
            sep, width = _steadiest_separator(lines, self.separators)
            return Layout(sep, tuple(f"c{index}" for index in range(width)), self.skip_rows, _pads_quotes(lines, sep))
        found = [(sep, *header) for sep in self.separators if (header := self._header(lines, sep))]
        if not found:
            first = next(line for line in lines if line.strip()).strip()
            raise InputError(
                f"No line of {path} names the column {listed(self.header_has, 3)}; it begins {first[:200]!r}. "
                "Check the column's name (--label in training), or use --sep, --no-header or --encoding."
            )
        sep, fields, _, last_row = min(found, key=lambda each: (len(each[1]) < 2, each[2], -len(each[1])))
        names = tuple(field or f"(unnamed {index})" for index, field in enumerate(fields))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"The header of {path} repeats the name {listed(repeated)}. Rename one.")
        return Layout(sep, names, self.skip_rows + last_row, _pads_quotes(lines, sep))

    def _header(self, lines: list[str], sep: str) -> tuple[list[str], int, int] | None:
        """Its fields and the lines that it spans. A title that is just a column's name is not the header."""
        wanted, lone = {folded(name) for name in self.header_has}, None
        quoted = [name for name in wanted if sep in name or '"' in name]
        for start, line in enumerate(lines):
            words = {folded(word.strip(' \t\r\n"')) for word in line.split(sep)}
            if not (wanted & words or any(name in folded(line.replace('""', '"')) for name in quoted)):
                continue
            reader = csv.reader(lines[start:], delimiter=sep, skipinitialspace=sep != " ")
            try:
                fields = [field.strip() for field in next(reader)]
            except csv.Error:
                continue
            header = (fields, start, start + reader.line_num)
            if sum(map(bool, fields)) > 1:
                return header
            if any(fields):
                lone = lone or header
        return lone

    def read(self, pieces: Iterable[bytes], split: Split, layout: Layout, columns: list[str], every: bool) -> Batches:
        path, skip = split.file.path, 0 if split.start else layout.lines_above_data
        own = bind_columns(layout.names, columns, every, path)
        for data in whole_records(pieces, self.encoding, path, _after_last_record):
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


def bind_columns(present: Iterable[str], columns: list[str], every: bool, path: str) -> list[str]:
    """One file's own names for the input's columns. With `every`, a column that would be lost is an error."""
    names = Names(list(present), path)
    own = [
        names.require(name, "Give all files the same columns, or choose with --features or --keep.") for name in columns
    ]
    if every and (extra := [name for name in names.names if name not in set(own)]):
        raise InputError(f"{path} has columns that the first file lacks: {listed(extra)}. Choose some with --keep.")
    return own


def _steadiest_separator(lines: list[str], separators: tuple[str, ...]) -> tuple[str, int]:
    """The one that gives most lines the same several fields, and how many. A comma may be a decimal mark."""
    widths = {sep: Counter(len(row) for row in _records(lines, sep, True) if any(row)) for sep in separators}
    usual = [(sep, *(counts.most_common(1) or [(1, 0)])[0]) for sep, counts in widths.items()]
    sep, width, _ = min(usual, key=lambda each: (each[1] < 2, -each[2], each[0] == ","))
    return sep, width


def _pads_quotes(lines: list[str], sep: str) -> bool:
    """As in `1, "a, b"`, where Arrow would take the quotes for text."""
    suspect = any(re.search(rf'{re.escape(sep)} +"[^"{re.escape(sep)}]', line) for line in lines)
    return suspect and _records(lines, sep, True) != _records(lines, sep, False)


def _records(lines: list[str], sep: str, skip_padding: bool) -> list[list[str]]:
    try:
        return [[f.strip() for f in row] for row in csv.reader(lines, delimiter=sep, skipinitialspace=skip_padding)]
    except csv.Error:
        return []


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
