"""One function for each row of docs/performance.md. Each returns its figures."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import Pipeline, feature
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.functions import vector_to_array
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions

import lr_spark.ml
from bench import reference, workloads
from bench.harness import Bench, assembled, flags, matrix_of, median_time, run_job, timed
from bench.reference import Penalty

Figures = dict[str, Any]
DENSE, SPARSE = ("dense", 2_000_000, 100), ("bag_of_words", 2_000_000, 1_000_000)
DENSE_L2, SPARSE_L2 = Penalty(1e-4), Penalty(1e-5, standardised=False)


def against(ours: Figures, seconds: float, model: Any, objectives: list[float]) -> Figures:
    excess = objectives[1] / objectives[0] - 1
    theirs = {"peer_seconds": seconds, "peer_iterations": model.summary.totalIterations, "peer_excess": excess}
    return {"ratio": seconds / ours["seconds"], **ours, "objective": objectives[0], **theirs}


def from_files(shape: tuple, penalty: Penalty, bench: Bench, route: str = "parquet", **more: int) -> Figures:
    folder = path = bench.data(*shape, **more)
    if route == "libsvm":
        path = bench.data(*shape, file_format="libsvm")
    location = f"viewfs://bench/data/{folder.name}" if route == "viewfs" else str(path)
    ours = bench.train(location, *flags(penalty))
    reader = bench.spark.read.format("parquet")
    if route == "libsvm":
        reader = bench.spark.read.format("libsvm").option("numFeatures", int(shape[2] * bench.size))
    seconds, model = bench.mllib(folder, lambda: assembled(reader.load(location)), penalty, ours["objective"])
    stored = reference.stored_matrix(bench.model, model.numFeatures, first_index=route == "libsvm")
    return against(ours, seconds, model, reference.objective(folder, penalty, stored, matrix_of(model)))


def click_log(file_format: str, bench: Bench) -> Figures:
    shape, penalty = ("click_log", 2_000_000, 550_000), Penalty(1e-5, standardised=False)
    folder, path = bench.data(*shape), bench.data(*shape, file_format=file_format)
    ours = bench.train(path, "--reg-param", penalty.reg_param)
    numbers, texts = [f"I{j}" for j in range(1, 14)], [f"C{j}" for j in range(1, 27)]
    schema = ", ".join([*(f"{name} double" for name in ["label", *numbers]), *(f"{name} string" for name in texts)])
    filled, gaps, coded, hot = (
        [f"{name}_{step}" for name in names] for step, names in enumerate([numbers] * 2 + [texts] * 2)
    )
    stages = [
        feature.Imputer(inputCols=numbers, outputCols=filled),
        feature.VectorAssembler(inputCols=filled, outputCol="numbers"),
        feature.StandardScaler(inputCol="numbers", outputCol="scaled"),
        feature.StringIndexer(inputCols=texts, outputCols=coded),
        feature.OneHotEncoder(inputCols=coded, outputCols=hot, dropLast=False),
        feature.VectorAssembler(inputCols=["scaled", *gaps, *hot], outputCol="features"),
    ]
    fitted: list[Any] = []

    def read() -> Any:
        frame = bench.spark.read.schema(schema).load(str(path), file_format, header=True)
        frame = frame.withColumns(
            {gap: frame[name].isNull().cast("double") for gap, name in zip(gaps, numbers, strict=True)}
        )
        fitted[:] = [Pipeline(stages=stages).fit(frame)]
        # Without its lineage and names, which hold every level and would make each of MLlib's tasks very slow.
        features = functions.col("features").alias("features", metadata={})
        return fitted[0].transform(frame).select("label", features).localCheckpoint()

    seconds, model = bench.mllib(folder, read, penalty, ours["objective"])
    levels = [
        f"{name}={level}" for name, own in zip(texts, fitted[0].stages[3].labelsArray, strict=True) for level in own
    ]
    theirs = matrix_of(model)[0]
    theirs[:13] /= fitted[0].stages[2].std.toArray()
    names = [*numbers, *(f"{name}=(missing)" for name in numbers), *levels, "(intercept)"]
    stored = pq.read_table(bench.model / "coefficients.parquet").to_pydict()
    models = [zip(stored["feature"], stored["coefficient"], strict=True), zip(names, theirs, strict=True)]
    return against(ours, seconds, model, [reference.click_objective(folder, penalty, dict(m)) for m in models])


def small_file(path: Path, bench: Bench) -> Figures:
    ours = bench.train(path, "--format", "libsvm", *flags(penalty := Penalty(1 / 32561, standardised=False)))

    def read() -> Any:
        return (
            bench.spark.read.format("libsvm").load(str(path)).withColumn("label", functions.expr("double(label > 0)"))
        )

    bench.mllib(path, read, penalty, ours["objective"])
    seconds, model = bench.mllib(path, read, penalty, ours["objective"])
    return against(ours, seconds, model, [ours["objective"], model.summary.objectiveHistory[-1]])


def cross_validation(bench: Bench) -> Figures:
    """MLlib runs one fold of three values of λ, which is 3 of the 100 fits, and is scaled up."""
    from glum import GeneralizedLinearRegressorCV

    folder = bench.data("dense", 1_000_000, 100)
    ours = bench.train(folder, "--cv", 5, "--l1-ratio", 1, runs=1)
    path = pq.read_table(bench.model / "cv.parquet")["reg_param"].to_pylist()

    frame, estimator = (
        assembled(bench.spark.read.parquet(str(folder))).select("features", "label"),
        LogisticRegression(elasticNetParam=1),
    )
    grid = ParamGridBuilder().addGrid(estimator.regParam, path[3::7]).build()
    train, held_out = (part.cache() for part in CrossValidator(numFolds=5, seed=1)._kFold(frame)[0])
    evaluator = MulticlassClassificationEvaluator(metricName="logLoss")
    train.count(), held_out.count()
    part, _ = timed(lambda: [evaluator.evaluate(m.transform(held_out)) for _, m in estimator.fitMultiple(train, grid)])
    bench.spark.catalog.clearCache()
    matrix, labels = reference.read_matrix(folder)
    peer = GeneralizedLinearRegressorCV(
        family="binomial", l1_ratio=1, alphas=np.array(path), cv=5, scale_predictors=True
    )
    glum, _ = timed(lambda: peer.fit(matrix, labels))
    mllib = part / len(grid) * 5 * len(path)
    return {"ratio": mllib / ours["seconds"], **ours, "peer_seconds": mllib, "glum_seconds": glum}


def cached_frame(shape: tuple, penalty: Penalty, bench: Bench) -> Figures:
    folder = bench.data(*shape)
    frame = assembled(bench.spark.read.parquet(str(folder))).select("features", "label").cache()
    frame.count()
    estimator = lr_spark.ml.LogisticRegression(regParam=penalty.reg_param, standardization=penalty.standardised)
    seconds, ours = median_time(lambda: estimator.fit(frame), bench.runs)
    theirs_seconds, theirs = bench.mllib(folder, lambda: frame, penalty, ours.fit_summary["objective"])
    transforms = [
        median_time(
            lambda m=model: m.transform(frame).select("probability").write.format("noop").mode("append").save(), 2
        )[0]
        for model in (ours, theirs)
    ]
    frame.unpersist()
    figures = {
        "seconds": seconds,
        "passes": ours.fit_summary["passes"],
        "transform_ratio": transforms[1] / transforms[0],
    }
    return against(
        figures, theirs_seconds, theirs, reference.objective(folder, penalty, matrix_of(ours), matrix_of(theirs))
    )


def one_machine(shape: tuple, penalty: Penalty, bench: Bench) -> Figures:
    """Each peer gets the loosest tolerance, in powers of ten, that brings it within 1e-6 of our objective."""
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression as Sklearn

    folder, penalty = bench.data(*shape), Penalty(penalty.reg_param, standardised=False)
    job = bench.train(folder, *flags(penalty))
    reading, (matrix, labels) = median_time(lambda: reference.read_matrix(folder), 2)
    c = 1 / (penalty.reg_param * len(labels))
    peers: dict[str, Callable[[float], Any]] = {
        "glum": lambda tol: GeneralizedLinearRegressor(family="binomial", alpha=penalty.reg_param, gradient_tol=tol),
        "newton-cholesky": lambda tol: Sklearn(C=c, solver="newton-cholesky", tol=tol),
    }
    if shape == SPARSE:
        peers = {
            "newton-cg": lambda tol: Sklearn(C=c, solver="newton-cg", tol=tol / 100),
            "liblinear": lambda tol: Sklearn(C=c, solver="liblinear", tol=tol / 10, intercept_scaling=10),
        }
    figures = {"job_seconds": job["seconds"], "peer_reading": reading}
    figures["class_seconds"], _ = median_time(lambda: lr_spark.LogisticRegression(C=c).fit(matrix, labels), bench.runs)
    for name, make in peers.items():
        for tol in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
            figures[name], model = timed(lambda make=make, tol=tol: make(tol).fit(matrix, labels))
            own = np.ravel(model.coef_)
            reached = reference.value((matrix @ own + model.intercept_)[:, None], labels, own, penalty)
            if reached <= job["objective"] * (1 + 1e-6):
                break
    best = min(figures[name] for name in peers)
    return {"ratio": (reading + best) / job["seconds"], "in_memory_ratio": best / figures["class_seconds"], **figures}


def scoring(bench: Bench) -> Figures:
    rows = int(2_000_000 * bench.size)
    tables = (
        t.append_column("id", pa.array(np.arange(len(t)) + rows * i))
        for i, t in enumerate(workloads.dense(rows, 100, bench.seed))
    )
    folder, scores = workloads.write(tables, bench.folder / f"scoring-{rows}-{bench.seed}"), bench.folder / "scores"
    bench.train(folder, "--exclude", "id", runs=1)
    theirs = LogisticRegression(maxIter=3).fit(assembled(bench.spark.read.parquet(str(folder)).limit(10_000)))

    def transformed() -> Any:
        return theirs.transform(assembled(bench.spark.read.parquet(str(folder))))

    def write(columns: list[str]) -> None:
        kept = transformed().select(*columns, "prediction", vector_to_array("probability")[1].alias("probability"))
        kept.write.mode("overwrite").parquet(str(bench.folder / "mllib-scores"))

    common = ["--model", bench.model, "--input", folder]
    predict = ["predict", *common, "--output", scores, "--overwrite"]
    pairs = {
        "id_only": (partial(run_job, *predict, "--keep", "id"), partial(write, ["id"])),
        "all_columns": (partial(run_job, *predict), partial(write, pq.ParquetDataset(folder).schema.names)),
        "evaluate": (
            partial(run_job, "evaluate", *common),
            lambda: BinaryClassificationEvaluator().evaluate(transformed()),
        ),
    }
    figures = {}
    for name, (ours, peer) in pairs.items():
        seconds, peer_seconds = median_time(ours, 2)[0], median_time(peer, 2)[0]
        figures |= {f"{name}_ratio": peer_seconds / seconds, f"{name}_seconds": seconds}
    return figures


def gradient_descent(bench: Bench) -> Figures:
    """Against one pass of the textbook job: Spark rows, one at a time, inside mapPartitions."""
    folder = bench.data(*DENSE)
    ours = bench.train(folder, "--solver", "gd", runs=1)
    rows = bench.spark.read.parquet(str(folder)).sample(0.1, seed=1).coalesce(2).rdd.map(np.array).cache()
    rows.count()

    def gradient(theta: np.ndarray, part: Any) -> Any:
        yield sum(row[:-1] * (1 / (1 + np.exp(-row[:-1] @ theta)) - row[-1]) for row in part)

    plain = median_time(lambda: rows.mapPartitions(partial(gradient, np.zeros(100))).sum(), 3)[0] * 10
    rows.unpersist()
    return {**ours, "plain_pass_seconds": plain, "ratio_a_pass": plain / (ours["seconds"] / ours["passes"])}


def growth(bench: Bench) -> Figures:
    small, large = (bench.train(bench.data("dense", rows, 100), runs=2) for rows in (1_000_000, 10_000_000))
    return {"time_factor": large["seconds"] / small["seconds"], "small": small, "large": large}


def many_partitions(bench: Bench) -> Figures:
    folder = bench.data(*SPARSE, file_format="libsvm")
    return bench.train(folder, "--partitions", 2000, "--max-iter", 2, "--allow-unconverged", runs=1)


def whole_command(shape: tuple, penalty: Penalty, bench: Bench) -> Figures:
    command = [sys.executable, "-m", "lr_spark", "train", "--input", bench.data(*shape), "--output", bench.model]
    words = list(map(str, [*command, "--overwrite", *flags(penalty)]))
    return {"seconds": median_time(lambda: subprocess.run(words, check=True, capture_output=True), 2)[0]}


ROWS: dict[str, Callable[[Bench], Figures]] = {
    "dense-l2": partial(from_files, DENSE, DENSE_L2),
    "dense-l1": partial(from_files, DENSE, Penalty(1e-3, 1)),
    "dense-elastic": partial(from_files, DENSE, Penalty(1e-3, 0.5)),
    "dense-viewfs": partial(from_files, DENSE, DENSE_L2, route="viewfs"),
    "wide": partial(from_files, ("dense", 100_000, 2000), Penalty(1e-3)),
    "sparse-l2": partial(from_files, SPARSE, SPARSE_L2),
    "sparse-l1": partial(from_files, SPARSE, Penalty(1e-5, 1, standardised=False)),
    "sparse-scaled-l2": partial(from_files, SPARSE, Penalty(1e-2)),
    "sparse-scaled-l1": partial(from_files, SPARSE, Penalty(1e-3, 1)),
    "libsvm": partial(from_files, SPARSE, SPARSE_L2, route="libsvm"),
    "click-parquet": partial(click_log, "parquet"),
    "click-csv": partial(click_log, "csv"),
    "classes": partial(from_files, ("dense", 500_000, 100), DENSE_L2, classes=10),
    "cv": cross_validation,
    "ml-dense": partial(cached_frame, DENSE, DENSE_L2),
    "ml-sparse": partial(cached_frame, SPARSE, SPARSE_L2),
    "one-machine-dense": partial(one_machine, DENSE, DENSE_L2),
    "one-machine-sparse": partial(one_machine, SPARSE, SPARSE_L2),
    "scoring": scoring,
    "gd": gradient_descent,
    "growth": growth,
    "many-partitions": many_partitions,
    "command-dense": partial(whole_command, DENSE, DENSE_L2),
    "command-sparse": partial(whole_command, SPARSE, SPARSE_L2),
}
