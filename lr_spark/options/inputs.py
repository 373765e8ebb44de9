"""Options that say which rows to read, and where the work runs."""

import codecs
from dataclasses import dataclass
from typing import Literal

from lr_spark.errors import InputError
from lr_spark.options.base import Options, assignments, require
from lr_spark.options.columns import CellOptions


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    distribute: Literal["auto", "always"] = "auto"
    """With auto, data of a few tens of MB is handled in the driver's process."""
    partitions: int | None = None
    """Tasks in each pass. By default they follow from the cores and the size of the input."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.partitions is None or self.partitions >= 1, "--partitions must be 1 or more.")


@dataclass(frozen=True, kw_only=True)
class InputOptions(CellOptions, RunOptions):
    input: str | None = None
    """A file, folder or glob, on any file system that Spark is configured for."""
    table: str | None = None
    """A catalog table to read in place of --input."""
    format: str | None = None
    """parquet, csv, tsv, libsvm, json, orc or any other Spark format. By default from the extension."""
    reader_option: tuple[str, ...] = ()
    """NAME=VALUE for Spark's reader of the format."""
    where: str | None = None
    """A Spark SQL condition that rows must meet."""
    sep: str | None = None
    """CSV separator. By default the one of , ; tab | that the header line has."""
    encoding: str | None = None
    """Text encoding, UTF-8 by default."""
    no_header: bool | None = None
    """The CSV has no header line; its columns are c0, c1, ..."""
    skip_rows: int = 0
    """Lines to skip at the top of each CSV file."""
    master: str | None = None
    """Spark master. By default spark-submit's, else local[*] on loopback."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.input) != bool(self.table), "Give the data with either --input or --table.")
        require(self.skip_rows >= 0, "--skip-rows cannot be negative.")
        if self.sep in ("\\t", "tab"):
            object.__setattr__(self, "sep", "\t")
        one_character = self.sep is None or (len(self.sep.encode()) == 1 and self.sep not in '"\r\n')
        require(one_character, f"--sep takes one ASCII character or 'tab', not {self.sep!r}.")
        assignments("reader_option", self.reader_option)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown; try utf-8, cp1252 or utf-16.") from None
