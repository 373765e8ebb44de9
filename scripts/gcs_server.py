"""The GCS emulator with a thread for each connection. services.py runs it in the emulator's environment: HOST PORT.

The emulator's own command serves one connection at a time. pyarrow leaves a download half read while it starts the
next, so with that command a ranged read of a large file never ends.
"""

import hashlib
import sys
import threading
from collections.abc import Callable
from functools import partial
from http.server import ThreadingHTTPServer
from typing import Any

from gcp_storage_emulator.server import HANDLERS, RequestHandler
from gcp_storage_emulator.storage import Storage

STORAGE_LOCK = threading.Lock()  # the emulator's storage is not safe across threads


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # pyarrow opens more connections at once than the default of 5


class FlatStorage(Storage):
    """Keeps each object under a hash. Under their own names, the marker `a/` and the object `a/b` would collide."""

    def _object_path(self, bucket_name: str, file_name: str) -> str:
        return f"{bucket_name}/{hashlib.sha256(file_name.encode()).hexdigest()}"


def locked(handler: Callable[..., None], *arguments: Any) -> None:
    with STORAGE_LOCK:
        handler(*arguments)


if __name__ == "__main__":
    host, port = sys.argv[1:]
    for _, by_method in HANDLERS:
        by_method.update({method: partial(locked, handler) for method, handler in by_method.items()})
    Server((host, int(port)), partial(RequestHandler, FlatStorage())).serve_forever()
