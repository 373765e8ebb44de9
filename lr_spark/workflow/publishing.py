"""Publish a model or scores so that a kill at any moment loses nothing, and no folder but our own is touched."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from lr_spark.errors import InputError
from lr_spark.model.table import FILE_NAME, read_table
from lr_spark.workflow.engine import Place
from lr_spark.workflow.listing import is_hidden

CHECKPOINT = "_checkpoint.npz"
UNFINISHED = "_unfinished."  # prefix of a file that is being written
BESIDE_MODEL = ("metrics.json", "report.html", "cv.parquet", "path.parquet")
SCORES_MARK = "_lr_spark_scores"
SUCCESS = "_SUCCESS"


def refuse_overlap(output: Place, inputs: list[str]) -> None:
    for path in (os.path.realpath(path) if path.startswith("/") else path for path in inputs):
        if f"{path}/".startswith(f"{output.path}/"):
            raise InputError(f"--output {output.path} holds the input. Choose another folder.")
        if output.path.startswith(f"{path}/"):
            raise InputError(f"--output {output.path} is inside the input, where it would be read as data. Move it.")


def _names(output: Place) -> list[str]:
    if (names := output.storage.names_in(output.path)) is None:
        raise InputError(f"--output {output.path} is a file. Name a folder.")
    return names


def _require_overwrite(output: Place, what: str, overwrite: bool) -> None:
    if not overwrite:
        raise InputError(f"{output.path} already holds {what}. Pass --overwrite, or choose another --output.")


def _foreign(output: Place, name: str) -> InputError:
    return InputError(
        f"{output.path} holds {name!r}, which this command did not write, so even --overwrite will not replace it. "
        "Choose a new or empty folder."
    )


def check_model_output(output: Place, overwrite: bool) -> None:
    """Other files may lie beside a model: publishing only replaces its own."""
    names = _names(output)
    if (data := output.storage.read((output / FILE_NAME).path)) is not None:
        try:
            read_table(data, output.path, ["class"])
        except InputError:
            raise _foreign(output, FILE_NAME) from None
        _require_overwrite(output, "a model", overwrite)
        return
    interrupted = any(name.startswith(UNFINISHED) for name in names)
    for name in names:
        if name == SCORES_MARK or not (is_hidden(name) or (interrupted and name in BESIDE_MODEL)):
            raise _foreign(output, name)


def write_files(output: Place, files: dict[str, bytes]) -> None:
    """All are written before any is renamed, and they are renamed in order."""
    unfinished = {name: (output / f"{UNFINISHED}{uuid.uuid4().hex}.{name}").path for name in files}
    try:
        for name, data in files.items():
            output.storage.write(unfinished[name], data)
        for name in files:
            output.storage.replace_file(unfinished[name], (output / name).path)
    except OSError as error:
        for path in unfinished.values():
            if output.storage.names_in(path) is None:
                output.storage.delete(path)
        raise InputError(f"Cannot write to {output.path}: {error.strerror}. Choose another --output.") from None


def publish_model(output: Place, model: bytes, beside: dict[str, bytes]) -> None:
    write_files(output, {**beside, FILE_NAME: model})
    for name in _names(output):
        if name.startswith(UNFINISHED) or name == CHECKPOINT or (name in BESIDE_MODEL and name not in beside):
            output.storage.delete((output / name).path)


def check_scores_output(output: Place, overwrite: bool) -> None:
    names = _names(output)
    ours = re.compile(rf"part-.*\.parquet|\..*\.crc|\.[0-9a-f]{{32}}|{SUCCESS}|{SCORES_MARK}|_(started|committed)_\d+")
    for name in names:
        if SCORES_MARK not in names or not ours.fullmatch(name):
            raise _foreign(output, name)
    if SUCCESS in names:  # without it they are what a killed run left
        _require_overwrite(output, "scores", overwrite)


@contextmanager
def publishing_scores(output: Place, overwrite: bool) -> Iterator[Place]:
    """Yield a hidden sibling to write to. _SUCCESS comes last, since moving a folder is not atomic everywhere."""
    storage, (parent, _, name) = output.storage, output.path.rpartition("/")
    work = Place(storage, f"{parent}/_{name.replace('=', '-')}.lr_spark-{uuid.uuid4().hex}")
    new, old = work / "new", work / "old"
    try:
        storage.write((new / SCORES_MARK).path, b"")
    except OSError as error:
        raise InputError(f"Cannot write beside {output.path}: {error.strerror}. Choose another --output.") from None
    try:
        yield new
        check_scores_output(output, overwrite)
    except BaseException:
        storage.delete(work.path)
        raise
    storage.delete((new / SUCCESS).path)
    if SCORES_MARK in _names(output):
        storage.delete((output / SUCCESS).path)
        storage.rename(output.path, old.path)
    else:
        storage.delete(output.path)  # empty, if it is there
    storage.rename(new.path, output.path)
    storage.write((output / SUCCESS).path, b"")
    prefix = work.path.rpartition("/")[2][:-32]
    for sibling in storage.names_in(parent or "/") or ():  # ours, and what killed runs left
        if re.fullmatch(re.escape(prefix) + "[0-9a-f]{32}", sibling):
            storage.delete(f"{parent}/{sibling}")
