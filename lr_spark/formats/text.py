"""A text file's bytes, in pieces of UTF-8 that end between records."""

import codecs
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from lr_spark.errors import InputError
from lr_spark.formats.files import File, Split

HEAD_BYTES = 2**20
PIECE_BYTES = 8 * 2**20
LONGEST_RECORD = 64 * 2**20


def raw_pieces(split: Split, size: int = PIECE_BYTES) -> Iterator[bytes]:
    """Of a local file: the lines that begin within the split."""
    if split.file.compression:
        with pa.input_stream(split.file.path, split.file.compression) as stream:
            yield from iter(lambda: stream.read(size), b"")
        return
    with open(split.file.path, "rb") as file:
        edges = []
        for edge in (split.start, split.end):
            file.seek(max(0, edge - 1))
            edges.append(edge and edge - 1 + len(file.readline(LONGEST_RECORD)))
        file.seek(edges[0])
        yield from iter(lambda: file.read(min(size, edges[1] - file.tell())), b"")


def local_head(file: File) -> bytes:
    return next(raw_pieces(Split.whole(file), HEAD_BYTES), b"")


def decoded(pieces: Iterable[bytes], encoding: str, path: str, final: bool = True) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)()
    try:
        yield from map(decoder.decode, pieces)
        yield decoder.decode(b"", final)
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        around = getattr(error, "object", b"")[max(0, at - 15) : at + 15]
        raise InputError(
            f"{path} is not {encoding} text: it has the bytes {around!r}. "
            "Give its encoding with --encoding, such as cp1252 or utf-16."
        ) from None


def after_last_line(data: bytes) -> int:
    return (data.rfind(b"\n") + 1) or (data.rfind(b"\r") + 1)


def whole_records(
    pieces: Iterable[bytes], encoding: str, path: str, cut: Callable[[bytes], int] = after_last_line
) -> Iterator[bytes]:
    held = b""
    for text in filter(None, decoded(pieces, encoding, path)):
        if end := cut(held):
            yield held[:end]
        elif len(held) > LONGEST_RECORD:
            raise InputError(f"{path} has a line of over {LONGEST_RECORD // 2**20} MB. Check --format.")
        held = held[end:] + text.encode()
    if held:
        yield held
