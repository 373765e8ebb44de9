"""Any file system that Spark is configured for, through the driver's JVM."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, cast

from pyspark.sql import SparkSession

from lr_spark.errors import LrSparkError
from lr_spark.formats.files import File
from lr_spark.formats.text import HEAD_BYTES

WRITE_BYTES = 2**22
OBJECT_STORES = ("s3", "s3a", "gs", "oss", "cos")  # a new object appears whole, but a rename is a copy


class HadoopStorage:
    def __init__(self, spark: SparkSession) -> None:
        self.jvm = cast(Any, spark._jvm)
        self.hadoop = self.jvm.org.apache.hadoop
        self.conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._path_class = self.hadoop.fs.Path

    def _open(self, path: str) -> tuple[Any, Any]:
        own = self._path_class(path)
        return own.getFileSystem(self.conf), own

    def qualified(self, path: str) -> str:
        system, own = self._open(path)
        return system.makeQualified(own).toString()

    def matches(self, pattern: str) -> list[str]:
        system, own = self._open(pattern)
        if system.exists(own):
            return [pattern]
        return sorted(status.getPath().toString() for status in system.globStatus(own) or ())

    def files_under(self, path: str, skip: Callable[[str], bool]) -> Iterator[File]:
        system, own = self._open(path)
        for name, status in sorted((status.getPath().toString(), status) for status in system.listStatus(own)):
            if name != path and skip(name.rpartition("/")[2]):
                continue
            if status.isDirectory():
                yield from self.files_under(name, skip)
            else:
                yield File(name, status.getLen(), status.getModificationTime() / 1000)

    def names_in(self, path: str) -> list[str] | None:
        system, own = self._open(path)
        if not system.exists(own):
            return []
        if not system.getFileStatus(own).isDirectory():
            return None
        return [status.getPath().getName() for status in system.listStatus(own)]

    def head(self, file: File) -> bytes:
        system, own = self._open(file.path)
        codec = self.hadoop.io.compress.CompressionCodecFactory(self.conf).getCodec(own)
        with closing(codec.createInputStream(system.open(own)) if codec else system.open(own)) as stream:
            io = self.jvm.org.apache.commons.io
            return bytes(io.IOUtils.toByteArray(io.input.BoundedInputStream(stream, HEAD_BYTES)))

    def read(self, path: str) -> bytes | None:
        for candidate in (path, _set_aside(path)):
            system, own = self._open(candidate)
            if system.exists(own) and system.getFileStatus(own).isFile():
                with closing(system.open(own)) as stream:
                    return bytes(self.jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        return None

    def write(self, path: str, data: bytes) -> None:
        system, own = self._open(path)
        stream = system.create(own, True)
        for start in range(0, len(data), WRITE_BYTES):
            stream.write(data[start : start + WRITE_BYTES])
        stream.close()  # not after a failure: closing is what publishes an object

    def replace_file(self, source: str, target: str) -> None:
        system, own = self._open(target)
        if own.toUri().getScheme() in OBJECT_STORES:
            self.write(target, self.read(source) or b"")
            self.delete(source)
            return
        # Hadoop's rename does not replace, so the old file steps aside, where `read` still finds it.
        if system.exists(own):
            self.delete(_set_aside(target))
            self.rename(target, _set_aside(target))
        self.rename(source, target)
        self.delete(_set_aside(target))

    def rename(self, source: str, target: str) -> None:
        system, own = self._open(target)
        if system.exists(own) or not system.rename(self._path_class(source), own):
            raise LrSparkError(f"Could not move {source} to {target}. Is another run writing there?")

    def delete(self, path: str) -> None:
        system, own = self._open(path)
        system.delete(own, True)


def _set_aside(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/_previous.{name}"
