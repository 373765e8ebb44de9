"""The local disk, and whatever is mounted on it."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from lr_spark.storage.base import Entry, Storage


class LocalStorage(Storage):
    is_local = True

    def entry(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            # A broken link is listed, so that reading it fails and its rows are not silently lost.
            return Entry(path, False, size=1) if os.path.islink(path) else None
        return Entry(path, stat.S_ISDIR(status.st_mode), status.st_size, status.st_mtime)

    def children(self, folder: str) -> list[Entry]:
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return [entry for name in names if (entry := self.entry(os.path.join(folder, name)))]

    def hadoop_path(self, path: str) -> str:
        return f"file:{path}"

    def open(self, path: str) -> pa.NativeFile:
        return pa.OSFile(path)

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            yield file

    def write(self, path: str, data: bytes) -> None:
        with self.create(path) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def move(self, source: str, target: str) -> None:
        Path(target).with_name(f".{Path(target).name}.crc").unlink(missing_ok=True)  # Hadoop would check against it
        os.replace(source, target)

    def delete(self, path: str) -> None:
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)
