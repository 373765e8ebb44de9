"""Rows that are timed against single-machine libraries, and against the textbook Spark job."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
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

Peer = Callable[..., Any]  # an estimator, given `max_iter`


def peers_for(matrix: Any, reg_param: float) -> dict[str, Peer]:
    """The likeliest winner comes first. Tolerances are so tight that only `max_iter` stops a fit."""
    scikit = partial(LogisticRegression, C=1 / (reg_param * matrix.shape[0]), tol=1e-12, random_state=0)
    if sparse.issparse(matrix):
        others = {solver: partial(scikit, solver=solver) for solver in ("newton-cg", "lbfgs", "liblinear")}
        return {"liblinear-dual": partial(scikit, solver="liblinear", dual=True), **others}
    glum = partial(GeneralizedLinearRegressor, family="binomial", alpha=reg_param, gradient_tol=1e-12)
    return {"glum": glum, **{solver: partial(scikit, solver=solver) for solver in ("newton-cholesky", "liblinear")}}


def shortest_trial(trial: Callable[[int], Figures], patience: float) -> Figures:
    """With the fewest iterations that come within 1e-6, or the first to fall short after `patience` seconds."""
    trial, iterations = cache(trial), 1

    def suffices(iterations: int) -> bool:
        return trial(iterations)["excess"] <= 1e-6

    while not suffices(iterations):
        if trial(iterations)["seconds"] > patience or iterations >= 512:
            return trial(iterations)
        iterations *= 2
    return trial(bisect_left(range(iterations), True, lo=iterations // 2 + 1, key=suffices))


def one_machine(shape: tuple, reg_param: float, bench: Bench) -> Figures:
    folder, penalty = bench.data(*shape), Penalty(reg_param, standardised=False)
    job = bench.job(folder, *flags(penalty))
    bench.spark.stop()
    reading, (matrix, labels) = median_time(lambda: reference.read_matrix(folder), 2)
    ours = lr_spark.LogisticRegression(C=1 / (reg_param * len(labels)))
    in_memory, _ = median_time(lambda: ours.fit(matrix, labels), bench.runs)

    def trial(peer: Peer, iterations: int) -> Figures:
        seconds, model = timed(partial(peer(max_iter=iterations).fit, matrix, labels))
        own = np.ravel(model.coef_)
        value = reference.value((matrix @ own + model.intercept_)[:, None], labels, own, penalty)
        return {"seconds": seconds, "iterations": iterations, "excess": value / job["objective"] - 1}

    best, tried = np.inf, {}
    for name, peer in peers_for(matrix, reg_param).items():
        tried[name] = shortest_trial(partial(trial, peer), best)
        best = min(best, tried[name]["seconds"])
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
