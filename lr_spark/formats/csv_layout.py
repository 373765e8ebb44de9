"""Find a CSV file's header row and separator."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from lr_spark.errors import InputError
from lr_spark.features.names import folded, listed
from lr_spark.formats.text import decoded

SEPARATORS = (",", ";", "\t", "|")
LINES_SEARCHED = 1000


@dataclass(frozen=True)
class Layout:
    """Of one file."""

    sep: str
    names: tuple[str, ...]
    lines_above_data: int
    padded_quotes: bool
    encoding: str


@dataclass(frozen=True)
class Csv:
    """What is known of an input's files before any is opened."""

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
            names = tuple(f"c{index}" for index in range(width))
            return Layout(sep, names, self.skip_rows, _pads_quotes(lines, sep), self.encoding)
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
        return Layout(sep, names, self.skip_rows + last_row, _pads_quotes(lines, sep), self.encoding)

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
