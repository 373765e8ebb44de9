"""Rows that are timed against single-machine libraries, and against the textbook Spark job."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import lr_spark
from bench import reference
from bench.harness import Bench, Figures, flags
from bench.measuring import median_time, timed
from bench.reference import Penalty

Peer = Callable[[float], Any]  # from a tolerance


def peers_for(matrix: Any, reg_param: float) -> dict[str, Peer]:
    """The likeliest winner comes first. Tolerances are scaled so that the first one tried is a little too loose."""
    c = 1 / (reg_param * matrix.shape[0])

    def liblinear(tol: float, dual: bool, scaling: float = 10) -> Any:
        """It penalises the intercept. More scaling lessens that, but slows the solver."""
        return LogisticRegression(C=c, solver="liblinear", dual=dual, tol=tol, intercept_scaling=scaling)

    if sparse.issparse(matrix):
        return {
            "liblinear-dual": lambda tol: liblinear(tol * 100, dual=True),
            "liblinear-dual-3": lambda tol: liblinear(tol * 100, dual=True, scaling=3),
            "lbfgs": lambda tol: LogisticRegression(C=c, tol=tol / 1000, max_iter=1000),
            "newton-cg": lambda tol: LogisticRegression(C=c, solver="newton-cg", tol=tol / 1000),
            "liblinear": lambda tol: liblinear(tol / 10, dual=False),
        }
    return {
        "glum": lambda tol: GeneralizedLinearRegressor(family="binomial", alpha=reg_param, gradient_tol=tol),
        "newton-cholesky": lambda tol: LogisticRegression(C=c, solver="newton-cholesky", tol=tol),
        "liblinear": lambda tol: liblinear(tol, dual=False),
    }


def one_machine(shape: tuple, reg_param: float, bench: Bench) -> Figures:
    """Each peer gets the loosest tolerance, in powers of ten, that brings it within 1e-6 of our objective.

    One that is already slower than the best at too loose a tolerance is not tried further.
    """
    folder, penalty = bench.data(*shape), Penalty(reg_param, standardised=False)
    job = bench.job(folder, *flags(penalty))
    bench.spark.stop()
    reading, (matrix, labels) = median_time(lambda: reference.read_matrix(folder), 2)
    ours = lr_spark.LogisticRegression(C=1 / (reg_param * len(labels)))
    in_memory, _ = median_time(lambda: ours.fit(matrix, labels), bench.runs)
    best, tried = np.inf, {}
    for name, peer in peers_for(matrix, reg_param).items():
        for tol in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
            seconds, model = timed(partial(peer(tol).fit, matrix, labels))
            own = np.ravel(model.coef_)
            excess = (
                reference.value((matrix @ own + model.intercept_)[:, None], labels, own, penalty) / job["objective"] - 1
            )
            tried[name] = {"seconds": seconds, "excess": excess}
            if excess <= 1e-6 or seconds > best:
                best = min(best, seconds)
                break
    ratios = {"ratio": (reading + best) / job["seconds"], "in_memory_ratio": best / in_memory}
    return {**ratios, "seconds": job["seconds"], "in_memory_seconds": in_memory, "peer_reading": reading, **tried}


def gradient_descent(shape: tuple, bench: Bench) -> Figures:
    """Against one pass of the textbook job: Spark rows, one at a time, inside mapPartitions."""
    folder = bench.data(*shape)
    ours = bench.command(folder, "--solver", "gd") | bench.job(folder, "--solver", "gd", runs=1)
    rows = bench.spark.read.parquet(str(folder)).sample(0.1, seed=1).rdd.map(np.array).repartition(2).cache()
    rows.count()

    def gradient(theta: np.ndarray, part: Any) -> Any:
        yield sum(row[:-1] * (1 / (1 + np.exp(-row[:-1] @ theta)) - row[-1]) for row in part)

    plain = median_time(lambda: rows.mapPartitions(partial(gradient, np.zeros(100))).sum(), 3)[0] * 10
    return {**ours, "plain_pass_seconds": plain, "ratio_a_pass": plain / (ours["seconds"] / ours["passes"])}
