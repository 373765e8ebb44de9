"""Time and memory."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def median_time(action: Callable[[], Any], runs: int) -> tuple[float, Any]:
    """The first run starts Python workers and is slow, as MLlib's is while its JIT warms up."""
    results = [timed(action) for _ in range(runs)]
    return statistics.median_low(seconds for seconds, _ in results), results[-1][1]


def driver_cpu_seconds() -> float:
    """Of this process and its JVM."""
    this = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in [this, *this.children()])


def _own_megabytes(process: psutil.Process) -> int:
    memory = process.memory_info()
    return (memory.rss - memory.shared) >> 20


@contextmanager
def peak_memory(driver: int) -> Iterator[dict[str, int]]:
    """MB of the driver's process and of the largest Python worker, without mapped files."""
    peaks, done = {"driver_mb": 0, "worker_mb": 0}, threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.Error):
                workers = [p for p in psutil.process_iter() if "python" in p.name() and "pyspark.daemon" in p.cmdline()]
                peaks["worker_mb"] = max(peaks["worker_mb"], *map(_own_megabytes, workers), 0)
                peaks["driver_mb"] = max(peaks["driver_mb"], _own_megabytes(psutil.Process(driver)))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()
