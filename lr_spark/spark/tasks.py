"""What runs on executors. A fault in the input comes back as a value, so Spark neither retries nor logs it."""

import gc
import os
import pickle
import shutil
import sys
import uuid
import zipimport
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lr_spark.core.shards import merge_all
from lr_spark.errors import DISK_FULL, LrSparkError, SplitInsideQuotes
from lr_spark.features.batch_parser import BatchParser
from lr_spark.features.profile import Profile
from lr_spark.features.source import Batches, read_raw_blocks
from lr_spark.placement import spill
from lr_spark.storage.scratch import scratch_roots


@dataclass
class Outcome:
    value: Any = None
    error: LrSparkError | None = None
    missed: list[int] = field(default_factory=list)  # shards whose files were not on the executor that got the task
    checksums: dict[int, int] = field(default_factory=dict)

    def merge(self, other: "Outcome") -> "Outcome":
        # A cut inside quotes makes the next split look faulty, so it is the error to believe.
        error = other.error if isinstance(other.error, SplitInsideQuotes) else self.error or other.error
        values = [value for value in (self.value, other.value) if value is not None and error is None]
        merged = attempt(lambda: merge_all(values)) if values else Outcome(error=error)
        return Outcome(merged.value, merged.error, self.missed + other.missed, self.checksums | other.checksums)

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def attempt(action: Callable[[], Any]) -> Outcome:
    try:
        return Outcome(action())
    except LrSparkError as error:
        return Outcome(error=error)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        message = "An executor's disk is full. Give spark.local.dir 8 bytes for each value, or add executors."
        return Outcome(error=LrSparkError(message))


def _folder(run: str, shard: int, name: object) -> str:
    roots = scratch_roots()
    return os.path.join(roots[shard % len(roots)], f"lr_spark-{run}", f"{shard}-{name}")


@dataclass(frozen=True)
class Handle:
    """All that Spark caches of a shard. The checksum is part of the folder's name, so other rows are never mixed in."""

    run: str
    shard: int
    raw_blocks: int = 0
    checksum: int = 0
    error: LrSparkError | None = None

    def path(self, name: object) -> str:
        return os.path.join(_folder(self.run, self.shard, self.checksum), str(name))


def stage_shard(run: str, parser: BatchParser, shard: int, batches: Batches) -> Handle:
    folder = _folder(run, shard, uuid.uuid4().hex)

    def write() -> Handle:
        os.makedirs(folder)
        profile, sums = Profile(), []
        for index, raw in enumerate(read_raw_blocks(parser, batches, profile)):
            sums.append((spill.write(raw, os.path.join(folder, str(index))), raw.label_values))
        spill.write(profile, os.path.join(folder, "profile"))
        handle = Handle(run, shard, len(sums), zlib.crc32(repr(sums).encode()))
        shutil.rmtree(handle.path(""), ignore_errors=True)
        os.rename(folder, handle.path(""))
        return handle

    try:
        outcome = attempt(write)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return outcome.value or Handle(run, shard, error=outcome.error)


@cache
def _freeze_imports() -> None:
    """PySpark collects garbage after every task, and would spend 30 ms of the next one on the imported modules."""
    gc.collect()
    gc.freeze()


def _forget_zip_importers() -> None:
    """Before Spark 4.2 each task makes every one of them read its archive again. An import brings them back."""
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]


@dataclass(frozen=True)
class Parcel:
    """A pickled function: inside the task if it is small, else in a broadcast that is opened only when needed."""

    content: Any

    def open(self) -> Any:
        return pickle.loads(self.content if isinstance(self.content, bytes) else self.content.value)


def load_profile(handle: Handle) -> Iterator[Profile]:
    yield spill.read(handle.path("profile"))


def load_raw_blocks(handle: Handle) -> Iterator[Any]:
    return (spill.read(handle.path(index)) for index in range(handle.raw_blocks))


def load_mapped(load: Callable[[Handle], Iterator[Any]], layer: str, parcel: Parcel, handle: Handle) -> Iterator[Any]:
    """The image under the parcel's function of each item that `load` gives, computed when first asked for."""
    function = None
    for index, item in enumerate(load(handle)):
        path = handle.path(f"{index}.{layer}")
        if os.path.exists(path):
            yield spill.read(path, item)
        else:
            function = function or parcel.open()
            spill.write(image := function(item), path, item)
            yield image


def run_on_handles(
    load: Callable[[Handle], Iterator[Any]], parcel: Parcel, checksums: dict[int, int], handles: Iterable[Handle]
) -> Iterator[tuple[int, bytes]]:
    _freeze_imports()
    _forget_zip_importers()
    for handle in handles:
        outcome = Outcome(error=handle.error, missed=[handle.shard])
        if handle.error is None and checksums.get(handle.shard, handle.checksum) == handle.checksum:
            try:
                outcome = attempt(lambda: parcel.open()(load(handle)))  # noqa: B023
                outcome.checksums = {handle.shard: handle.checksum}
            except FileNotFoundError:
                pass
        yield handle.shard, pickle.dumps(outcome, 5)


def on_share(read: Callable[[Any], Iterator[Any]], task: Callable[[int, Any], Any], number: int, share: Any) -> Any:
    return task(number, read(share))


def run_on_share(parcel: Parcel, number: int, share: Any) -> tuple[int, bytes]:
    _freeze_imports()
    _forget_zip_importers()
    return number, pickle.dumps(attempt(lambda: parcel.open()(number, share)), 5)


def merged(pickled: list[tuple[int, bytes]]) -> Outcome:
    """In the order of the shards, so that sums do not depend on which task finished first."""
    pickled.sort(key=lambda item: -item[0])
    total = Outcome()
    while pickled:
        total = total.merge(pickle.loads(pickled.pop()[1]))
    return total


def merge_group(keyed: Iterable[tuple[int, tuple[int, bytes]]]) -> Iterator[tuple[int, bytes]]:
    if group := list(keyed):
        yield group[0][0], pickle.dumps(merged([item for _, item in group]), 5)


def delete_run(run: str, _: Iterable[object]) -> Iterator[None]:
    list(_)
    for root in scratch_roots():
        shutil.rmtree(os.path.join(root, f"lr_spark-{run}"), ignore_errors=True)
    yield None
