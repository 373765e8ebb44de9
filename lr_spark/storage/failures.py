"""Retry what a network may get right next time, and turn every other failure of a file into a short error."""

import re
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from lr_spark.errors import DISK_FULL, InputError, LrSparkError, first_line, without_secrets

T = TypeVar("T")
RETRY_PAUSES = (0.5, 2.0, 4.0)  # seconds
# Arrow and hdfs-native raise one type for every failure, so only their words tell a network's from a file's.
NETWORK_FAILURE = re.compile(
    r"connect|curl|timed? ?out|broken pipe|reset by peer|early eof|unavailable|slow_?down|server ?busy|internal_?error"
    r"|too many requests|HTTP status (429|5\d\d)|safe mode|standby|datanode",
    re.IGNORECASE,
)
REMEDIES = {
    "read": "Check the file, --format and your access to it; on a cluster, a local path must be the same on every node",
    "list": "Check the path and your access to it",
    "write": "Choose another --output, or check your access to it",
    "delete": "Check your access to it",
}


def resumed(
    items: Callable[[], Iterator[T]],
    verb: str,
    path: str,
    secrets: tuple[str, ...],
    pauses: tuple[float, ...] = RETRY_PAUSES,
) -> Iterator[T]:
    """The items, each once. After a network failure they are made again, and those already given are skipped."""
    given, failures = 0, 0
    while True:
        try:
            for item in islice(items(), given, None):
                given, failures = given + 1, 0
                yield item
            return
        except (OSError, pa.ArrowException) as error:
            if verb == "read" and getattr(error, "errno", None) in DISK_FULL:
                raise  # it is the scratch disk, not this file
            cause = without_secrets(getattr(error, "strerror", None) or str(error), secrets)
            failure = f"Cannot {verb} {path}: {first_line(cause).rstrip('. ')}"
            if not _is_network_failure(cause, path):
                raise InputError(f"{failure}. {REMEDIES[verb]}.") from None
            if failures == len(pauses):
                raise LrSparkError(f"{failure}. Check that the server is up, and its address.") from None
        time.sleep(pauses[failures])
        failures += 1


def retried(
    action: Callable[[], T],
    verb: str,
    path: str,
    secrets: tuple[str, ...] = (),
    pauses: tuple[float, ...] = RETRY_PAUSES,
) -> T:
    return next(resumed(lambda: iter([action()]), verb, path, secrets, pauses))


def _is_network_failure(cause: str, path: str) -> bool:
    """A folder named `connections` must not count, so the path's own words are taken out first."""
    for name in path.split("/"):
        if NETWORK_FAILURE.search(name):
            cause = cause.replace(name, "")
    return NETWORK_FAILURE.search(cause) is not None
