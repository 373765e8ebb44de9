"""Find an input's files and its format."""

import re
from dataclasses import dataclass, replace
from urllib.parse import unquote

from lr_spark.errors import InputError
from lr_spark.formats.files import File
from lr_spark.workflow.engine import Place

EXTENSIONS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "tab"), "csv"),
    **dict.fromkeys(("libsvm", "svm", "svmlight"), "libsvm"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    "orc": "orc",
    "avro": "avro",
}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Listing:
    place: Place
    roots: list[str]  # what the path or glob matched
    files: list[File]
    base: str = ""  # the folder above the key=value folders

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def file_format(self, given: str | None, fallback: str | None) -> str:
        if given:
            return EXTENSIONS.get(given.lower(), given)
        named = (re.sub(r"\.(gz|bz2|zst)$", "", file.path.lower()).rpartition(".")[2] for file in self.files)
        found = {EXTENSIONS.get(extension, fallback) for extension in named}
        if len(found) > 1:
            raise InputError(
                f"{self.place.path} holds files of several kinds. Choose some with a glob, or give --format."
            )
        if (file_format := found.pop()) is None:
            raise InputError(
                f"The extension of {self.files[0].path} names no format. Give --format csv, libsvm or parquet."
            )
        return file_format


def is_hidden(name: str) -> bool:
    """As in Spark: markers, checksums and unfinished work."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def list_input(place: Place) -> Listing:
    roots = [
        root
        for root in place.storage.matches(place.path)
        if root == place.path or not is_hidden(root.rpartition("/")[2])
    ]
    if not roots:
        raise InputError(f"Nothing exists at {place.path}. Check the path.")
    # A glob's fixed part is the table's root, so that the key=value folders which it matches become columns.
    base = place.path if roots == [place.path] else re.split(r"[*?\[{]", place.path)[0].rpartition("/")[0]
    found = {file.path: file for root in roots for file in place.storage.files_under(root, is_hidden) if file.size}
    files = [replace(file, partition=_partition(file.path[len(base) :])) for file in found.values()]
    if not files:
        raise InputError(f"{place.path} is empty. Check the path, and the job that writes it.")
    if odd := next((file for file in files if list(file.partition) != list(files[0].partition)), None):
        raise InputError(
            f"{files[0].path} and {odd.path} lie under different key=value folders. Choose some by a glob."
        )
    return Listing(place, roots, files, base)


def _partition(relative: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}
