"""Rows with no peer: how costs grow, and the floors beneath them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.harness import Bench, Figures
from bench.measuring import median_time
from lr_spark.training.threads import one_blas_thread


def growth(bench: Bench) -> Figures:
    small, large = (bench.train(bench.data("dense", rows, 100)) for rows in (1_000_000, 10_000_000))
    return {"time_factor": large["seconds"] / small["seconds"], "small": small, "large": large}


def many_partitions(shape: tuple, bench: Bench) -> Figures:
    folder = bench.data(*shape, file_format="libsvm")
    return bench.command(folder, "--partitions", 2000, "--max-iter", 2, "--allow-unconverged")


@one_blas_thread()
def floors(shape: tuple, bench: Bench) -> Figures:
    """A dense pass beside the memory's speed on the same cores, and the cost of a task beside a pass with two."""
    folder, cores = bench.data(*shape), bench.spark.sparkContext.defaultParallelism
    usual, many = (bench.job(folder, "--partitions", count)["pass_seconds"] for count in (cores, 4 * cores))
    values = np.ones((cores, int(shape[1] * bench.size) * shape[2] // cores))
    with ThreadPoolExecutor(cores) as pool:
        streaming, _ = median_time(lambda: list(pool.map(lambda part: part @ part, values)), 5)
    return {
        "memory_gb_a_second": values.nbytes / streaming / 1e9,
        "pass_seconds": usual,
        "bandwidth_share": streaming / usual,
        "task_seconds": (many - usual) / 3,
    }
