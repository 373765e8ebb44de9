"""Timing, memory and the fair use of MLlib."""

import contextlib
import io
import json
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame, SparkSession

from bench import workloads
from bench.reference import Penalty
from lr_spark.cli import main


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def median_time(action: Callable[[], Any], runs: int) -> tuple[float, Any]:
    """The first run starts Python workers and is slow, as MLlib's is while its JIT warms up."""
    results = [timed(action) for _ in range(runs)]
    return statistics.median_low(seconds for seconds, _ in results), results[-1][1]


@contextlib.contextmanager
def peak_memory() -> Iterator[dict[str, int]]:
    """MB of this process and of the largest Python worker, without mapped files."""
    peaks, done, me = {"driver_mb": 0, "worker_mb": 0}, threading.Event(), psutil.Process()

    def own(process: psutil.Process) -> int:
        memory = process.memory_info()
        return (memory.rss - memory.shared) >> 20

    def watch() -> None:
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                workers = [p for p in psutil.process_iter() if "python" in p.name() and "pyspark.daemon" in p.cmdline()]
                peaks["worker_mb"] = max(peaks["worker_mb"], *map(own, workers), 0)
                peaks["driver_mb"] = max(peaks["driver_mb"], own(me) - before)

    before = own(me) - 100  # the benchmark's own leftovers do not count; 100 MB stands for the job's imports
    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def run_job(*arguments: object) -> str:
    printed, logged = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(logged):
        code = main(list(map(str, arguments)))
    if code:
        raise RuntimeError(logged.getvalue())
    return printed.getvalue()


def flags(penalty: Penalty) -> list[object]:
    scale = "all" if penalty.standardised else "none"
    return ["--reg-param", penalty.reg_param, "--l1-ratio", penalty.l1_ratio, "--scale", scale]


def assembled(frame: DataFrame) -> DataFrame:
    if "features" in frame.columns:
        return frame
    inputs = [name for name in frame.columns if name not in ("label", "id")]
    return VectorAssembler(inputCols=inputs, outputCol="features").transform(frame)


def matrix_of(model: Any) -> np.ndarray:
    return np.column_stack([model.coefficientMatrix.toArray(), model.interceptVector.toArray()])


@dataclass
class Bench:
    spark: SparkSession
    folder: Path
    size: float
    seed: int
    runs: int
    iterations: dict[Any, int] = field(default_factory=dict)

    def data(self, kind: str, rows: int, width: int, file_format: str = "parquet", **more: int) -> Path:
        rows = int(rows * self.size)
        width = width if kind == "dense" else int(width * self.size)
        name = "-".join(map(str, [kind, rows, width, self.seed, *more.values(), file_format]))
        return workloads.write(
            getattr(workloads, kind)(rows, width, self.seed, **more), self.folder / name, file_format
        )

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def train(self, path: object, *options: object, runs: int | None = None) -> dict[str, Any]:
        arguments = ["train", "--input", path, "--output", self.model, "--overwrite", *options]
        with peak_memory() as peaks:
            seconds, _ = median_time(lambda: run_job(*arguments), runs or self.runs)
        metrics = json.loads((self.model / "metrics.json").read_text())
        return {"seconds": seconds, "passes": metrics["passes"], **peaks, "objective": metrics["objective"]}

    def mllib(self, key: Any, read: Callable[[], DataFrame], penalty: Penalty, minimum: float) -> tuple[float, Any]:
        """Timed up to its first iteration within 1e-6 of the minimum, found by a first run, or its default 100."""

        def fit(iterations: int) -> Any:
            settings = {"regParam": penalty.reg_param, "elasticNetParam": penalty.l1_ratio, "maxIter": iterations}
            return LogisticRegression(standardization=penalty.standardised, tol=1e-9, **settings).fit(read())

        if (key, penalty) not in self.iterations:
            seconds, model = timed(lambda: fit(100))
            close = np.flatnonzero(np.array(model.summary.objectiveHistory) <= minimum * (1 + 1e-6))
            self.iterations[key, penalty] = int(close[0]) if len(close) else 100
            if not len(close):
                return seconds, model
        return timed(lambda: fit(self.iterations[key, penalty]))
