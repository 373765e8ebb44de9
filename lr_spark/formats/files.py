"""Input files, and their division into one share of bytes for each task."""

import os
import tempfile
from dataclasses import dataclass, field
from itertools import accumulate


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: float
    partition: dict[str, str | None] = field(default_factory=dict)  # from key=value folders

    @property
    def compression(self) -> str | None:
        return {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}.get(self.path.rpartition(".")[2].lower())


@dataclass(frozen=True)
class Split:
    """The records that begin in a range of bytes."""

    file: File
    start: int
    end: int

    @staticmethod
    def whole(file: File) -> "Split":
        return Split(file, 0, file.size)

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end >= self.file.size


def scratch_roots() -> list[str]:
    """The executor's own folders, which Spark deletes when the executor ends."""
    return os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(",")


def deal(files: list[File], shards: int, splittable: bool) -> list[list[Split]]:
    """Lay the files end to end and cut them into equal shares. A file that cannot be cut goes where its middle is."""
    edges = list(accumulate((file.size for file in files), initial=0))
    share = max(1, -(-edges[-1] // shards))
    dealt: list[list[Split]] = [[] for _ in range(shards)]
    for file, begin in zip(files, edges, strict=False):
        if not splittable or file.compression:
            dealt[min((begin + file.size // 2) // share, shards - 1)].append(Split.whole(file))
            continue
        for shard in range(begin // share, (begin + file.size - 1) // share + 1):
            start = shard * share - begin
            dealt[shard].append(Split(file, max(0, start), min(file.size, start + share)))
    return [splits for splits in dealt if splits] or [[]]
