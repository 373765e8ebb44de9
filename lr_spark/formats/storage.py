"""The few file operations that listing input and publishing need."""

import glob
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from lr_spark.formats.files import File
from lr_spark.formats.text import local_head


class Storage(Protocol):
    def matches(self, pattern: str) -> list[str]:
        """The path itself if it exists, else what it matches as a glob."""

    def files_under(self, path: str, skip: Callable[[str], bool]) -> Iterator[File]:
        """The file, or the files below the folder whose names on the way are not skipped."""

    def names_in(self, path: str) -> list[str] | None:
        """None if the path is a file; empty if nothing is there."""

    def head(self, file: File) -> bytes:
        """Its first bytes, decompressed."""

    def read(self, path: str) -> bytes | None: ...

    def write(self, path: str, data: bytes) -> None: ...

    def replace_file(self, source: str, target: str) -> None:
        """A kill at any moment leaves `read(target)` the old file or the new one."""

    def rename(self, source: str, target: str) -> None:
        """The target must not exist."""

    def delete(self, path: str) -> None: ...


class LocalStorage:
    def matches(self, pattern: str) -> list[str]:
        return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))

    def files_under(self, path: str, skip: Callable[[str], bool]) -> Iterator[File]:
        if not os.path.isdir(path):
            yield File(path, os.path.getsize(path), os.path.getmtime(path))
            return
        for name in sorted(os.listdir(path)):
            if not skip(name):
                yield from self.files_under(os.path.join(path, name), skip)

    def names_in(self, path: str) -> list[str] | None:
        return os.listdir(path) if os.path.isdir(path) else None if os.path.lexists(path) else []

    def head(self, file: File) -> bytes:
        return local_head(file)

    def read(self, path: str) -> bytes | None:
        return Path(path).read_bytes() if os.path.isfile(path) else None

    def write(self, path: str, data: bytes) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def replace_file(self, source: str, target: str) -> None:
        Path(target).with_name(f".{Path(target).name}.crc").unlink(missing_ok=True)  # Hadoop would check against it
        os.replace(source, target)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def delete(self, path: str) -> None:
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)
