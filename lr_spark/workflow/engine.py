"""Paths and the Spark session of one command. Spark starts only when something needs it."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from lr_spark.errors import InputError, SplitInsideQuotes
from lr_spark.formats.storage import LocalStorage, Storage
from lr_spark.model.table import FILE_NAME
from lr_spark.progress import log, status

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")
SPARK_SETTINGS = ("PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR")


@dataclass(frozen=True)
class Place:
    storage: Storage
    path: str  # absolute if local, else a URI

    @property
    def is_local(self) -> bool:
        return isinstance(self.storage, LocalStorage)

    def __truediv__(self, name: str) -> "Place":
        return Place(self.storage, f"{self.path}/{name}")

    def model_bytes(self) -> bytes:
        """The place is a model's folder, or its one file."""
        data = self.storage.read((self / FILE_NAME).path) or self.storage.read(self.path)
        if data is None:
            raise InputError(f"There is no model at {self.path}. Name a folder that `lr-spark train` wrote.")
        return data


class Engine(ExitStack):
    """Frees what the command acquired, in reverse order."""

    def __init__(self, master: str | None = None) -> None:
        super().__init__()
        self.master = master
        self.split_text = True

    @cached_property
    def spark(self) -> "SparkSession":
        from lr_spark.spark.failures import plain_errors
        from lr_spark.spark.session import active_session, session

        if active_session() is None:
            status("Starting Spark")
        spark = self.enter_context(session(self.master))
        self.enter_context(plain_errors())
        return spark

    def _spark_is_configured(self) -> bool:
        context = getattr(sys.modules.get("pyspark"), "SparkContext", None)
        home_conf = os.path.join(os.environ.get("SPARK_HOME", os.devnull), "conf")
        return bool(
            self.master
            or getattr(context, "_active_spark_context", None)
            or any(name in os.environ for name in SPARK_SETTINGS)
            or os.path.isdir(home_conf)
        )

    def place(self, path: str, resolve_links: bool = True) -> Place:
        """A path with no scheme means what Hadoop's settings say: on a cluster, often HDFS."""
        if re.match(r"\w+://[^/]*:[^/]*@", path):
            raise InputError("A path holds a password or key. Give credentials through Spark's Hadoop settings.")
        has_scheme = re.match(r"[A-Za-z][\w+.-]+:/", path)
        if not path.startswith("file:") and (has_scheme or self._spark_is_configured()):
            from lr_spark.spark.hadoop import HadoopStorage

            storage = HadoopStorage(self.spark)
            if has_scheme or not storage.qualified(".").startswith("file:"):
                return Place(storage, storage.qualified(path))
        local = os.path.expanduser(re.sub(r"^file:(//(localhost)?(?=/))?", "", path))
        return Place(LocalStorage(), os.path.realpath(local) if resolve_links else os.path.abspath(local))

    def model_place(self, path: str) -> Place:
        """For commands that need no Spark: a model on the local disk is taken without asking Hadoop."""
        return self.place(f"file:{path}" if os.path.exists(path) else path)

    def retrying_unsplit(self, action: Callable[[], T]) -> T:
        """Large CSV files are cut at line ends, in the hope that none is inside quotes. A task tells if one is."""
        try:
            return action()
        except SplitInsideQuotes:
            log.info("A quoted field may span lines, so each file is read from its start")
            self.split_text = False
            return action()
