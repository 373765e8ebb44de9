"""Chunks and blocks as files on an executor's scratch disk, read back by memory mapping. Never part of a model."""

import io
import mmap
import os
import pickle
import struct
import uuid
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

ALIGNMENT = 64
PAGE_WORDS = 512


class _Pickler(pickle.Pickler):
    shared: dict[int, int]

    def persistent_id(self, item: Any) -> int | None:
        return self.shared.get(id(item))


def write(item: Any, path: str, shared: Sequence[Any] = ()) -> int:
    """Return a checksum of the item's arrays. Objects in `shared` are stored elsewhere, and only referred to."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = io.BytesIO()
    pickler = _Pickler(skeleton, 5, buffer_callback=buffers.append)
    pickler.shared = {id(each): index for index, each in enumerate(shared)}
    pickler.dump(item)
    checksum, extents, unfinished = 0, [], f"{path}.{uuid.uuid4().hex}"
    with open(unfinished, "wb") as file:
        for buffer in buffers:
            raw = buffer.raw()
            file.write(bytes(-file.tell() % ALIGNMENT))
            extents.append((file.tell(), file.tell() + len(raw)))
            file.write(raw)
            checksum = _checksum(raw, checksum)
        index = pickle.dumps((extents, skeleton.getvalue()))
        file.write(index + struct.pack("q", len(index)))
    os.replace(unfinished, path)
    return checksum


def _checksum(raw: memoryview, running: int) -> int:
    """A CRC of the sums of each page in a large array, which runs at the speed of memory."""
    pages = len(raw) // (8 * PAGE_WORDS) if len(raw) > 2**20 else 0
    sums = np.frombuffer(raw, np.uint64, pages * PAGE_WORDS).reshape(pages, PAGE_WORDS).sum(axis=1)
    return zlib.crc32(raw[pages * 8 * PAGE_WORDS :], zlib.crc32(sums.data, running))


def read(path: str, shared: Sequence[Any] = ()) -> Any:
    """The mapping lasts as long as the arrays do."""
    with open(path, "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    (size,) = struct.unpack("q", mapped[-8:])
    extents, skeleton = pickle.loads(mapped[-8 - size : -8])

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return shared[index]

    return Unpickler(io.BytesIO(skeleton), buffers=[mapped[start:end] for start, end in extents]).load()
