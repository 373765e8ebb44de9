"""Rows for --terms auto: accuracy beside EBM and LightGBM, and time beside them and MLlib."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.ml import Pipeline
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from sklearn.metrics import log_loss

import lr_spark
from bench import workloads
from bench.harness import Bench, Figures
from bench.measuring import timed

HELD_OUT_SHARE = 0.3
NUMBERS, LEVELS = 20, (2, 3, 4, 5, 8, 12, 20, 30, 50, 200)  # the 30 columns of the mixed table
MIXED_ROWS, BATCH_ROWS = 1_000_000, 100_000
Learner = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]  # training and test rows to probabilities


def split(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By the column held_out if there is one. Labels become class numbers, and text becomes categories."""
    table = table.assign(label=pd.factorize(table["label"], sort=True)[0])
    drawn = np.random.default_rng(0).random(len(table)) < HELD_OUT_SHARE
    held_out = table.pop("held_out").to_numpy() if "held_out" in table else drawn
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    return table[~held_out], table[held_out]


def ours(terms: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return np.array(lr_spark.train(train, terms=terms).predict(test)["probability"].tolist())


def ebm(train: pd.DataFrame, test: pd.DataFrame, **settings: int) -> np.ndarray:
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(**settings).fit(train.drop(columns="label"), train["label"])
    return model.predict_proba(test.drop(columns="label"))


def lightgbm(train: pd.DataFrame, test: pd.DataFrame, threads: int = 2) -> np.ndarray:
    """Its defaults at a learning rate of 0.05, with the rounds that five folds choose."""
    import lightgbm as lgb

    classes = train["label"].nunique()
    task = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    settings = task | {"learning_rate": 0.05, "verbose": -1, "num_threads": threads}
    data = lgb.Dataset(_plain(train), train["label"])
    curves = lgb.cv(settings, data, 2000, callbacks=[lgb.early_stopping(30, verbose=False)])
    return np.asarray(lgb.train(settings, data, len(next(iter(curves.values())))).predict(_plain(test)))


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """LightGBM refuses some characters in names."""
    features = table.drop(columns="label")
    return features.set_axis([f"x{number}" for number in range(features.shape[1])], axis=1)


def held_out_loss(learner: Learner, train: pd.DataFrame, test: pd.DataFrame) -> float:
    return float(log_loss(test["label"], learner(train, test), labels=np.unique(train["label"])))


def real_tables(folder: Path, bags: int | None, bench: Bench) -> Figures:
    """Held-out log-loss on each Parquet file of the folder, whose column to predict is named label."""
    learners: dict[str, Learner] = {
        "linear": partial(ours, "linear"),
        "auto": partial(ours, "auto"),
        "ebm": partial(ebm, outer_bags=bags) if bags else ebm,
        "lightgbm": lightgbm,
    }
    tables = {}
    for path in sorted(folder.glob("*.parquet")):
        train, test = split(pd.read_parquet(path))
        tables[path.stem] = {name: held_out_loss(learner, train, test) for name, learner in learners.items()}
    above = [losses["auto"] / losses["ebm"] - 1 for losses in tables.values()]
    return {"mean_above_ebm": float(np.mean(above)), "most_above_ebm": max(above), "tables": tables}


def mixed(rows: int, seed: int) -> Iterator[pa.Table]:
    """Numbers with straight, bent, stepped or no effects, categories, and four interactions."""
    effects = [np.random.default_rng(size).normal(0, 0.3, size) for size in LEVELS]
    rng = np.random.default_rng(seed)
    for start in range(0, rows, BATCH_ROWS):
        size = min(BATCH_ROWS, rows - start)
        x = rng.normal(size=(NUMBERS, size)) + 0.4 * rng.normal(size=size)
        codes = [(rng.random(size) ** 2 * levels).astype(int) for levels in LEVELS]
        margin = 0.2 * (x[0] - x[1] + x[2] - x[3]) + 0.5 * np.sin(2 * x[4:7]).sum(axis=0) + 0.3 * x[7] ** 2
        margin += 0.6 * (x[8] > 0.5) - 0.5 * np.abs(x[9]) + 0.7 * np.tanh(x[10]) - 1
        margin += sum(effect[own] for effect, own in zip(effects, codes, strict=True))
        margin += 0.4 * x[0] * x[11] + 0.8 * (x[12] > 0) * (x[13] > 0) + 0.6 * x[14] * codes[0]
        margin += 0.7 * (codes[2] == codes[3])
        x[10], x[15] = np.exp(x[10]), np.round(40 + 10 * x[15])
        columns = {f"x{number}": values for number, values in enumerate(x)}
        columns |= {f"c{number}": _named("level", own) for number, own in enumerate(codes)}
        yield pa.table(columns | {"label": (margin + rng.logistic(size=size) > 0).astype(np.int32)})


def _named(prefix: str, codes: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(codes).cast(pa.string()), "")


def _written(bench: Bench, rows: int) -> tuple[Path, Path]:
    """The training rows, and a fifth as many to test on."""
    rows = int(rows * bench.size)
    train, test = (bench.folder / f"mixed-{rows}-{bench.seed}-{part}" for part in ("train", "test"))
    workloads.write(mixed(rows, bench.seed), train, "parquet")
    workloads.write(mixed(rows // 5, bench.seed + 1), test, "parquet")
    return train, test


def _job(bench: Bench, train: Path, test: Path, *options: str) -> Figures:
    job = bench.job(train, *options, runs=min(bench.runs, 3))
    return job | {"log_loss": lr_spark.load(str(bench.model)).evaluate(pq.read_table(test))["log_loss"]}


def _mllib(bench: Bench, stages: list[Any], train: Path, test: Path) -> Figures:
    seconds, model = timed(lambda: Pipeline(stages=stages).fit(bench.spark.read.parquet(str(train))))
    scored = model.transform(bench.spark.read.parquet(str(test)))
    rows = scored.select("label", vector_to_array("probability")[1].alias("p")).toPandas()
    return {"seconds": seconds, "log_loss": float(log_loss(rows["label"], rows["p"]))}


def beside_gbt(bench: Bench) -> Figures:
    """MLlib's boosted trees have their defaults, but for as many bins as the largest category needs."""
    train, test = _written(bench, MIXED_ROWS)
    auto, linear = _job(bench, train, test, "--terms", "auto"), _job(bench, train, test)
    categories, indices = ([f"{prefix}{number}" for number in range(len(LEVELS))] for prefix in "ci")
    stages = [
        StringIndexer(inputCols=categories, outputCols=indices, handleInvalid="keep"),
        VectorAssembler(inputCols=[*(f"x{number}" for number in range(NUMBERS)), *indices], outputCol="features"),
        GBTClassifier(maxBins=max(LEVELS) + 1),
    ]
    gbt = _mllib(bench, stages, train, test)
    return {**auto, "ratio": gbt["seconds"] / auto["seconds"], "linear": linear, "gbt": gbt}


def beside_ebm(bench: Bench) -> Figures:
    """EBM has its defaults, and takes very long. The peers' times leave out reading."""
    train, test = _written(bench, MIXED_ROWS)
    auto = _job(bench, train, test, "--terms", "auto")
    bench.spark.stop()
    parts = split(pd.concat([pd.read_parquet(path).assign(held_out=path == test) for path in (train, test)]))
    peers = {
        learner.__name__: dict(
            zip(("seconds", "log_loss"), timed(partial(held_out_loss, learner, *parts)), strict=True)
        )
        for learner in (lightgbm, ebm)
    }
    return {**auto, "ratio": peers["ebm"]["seconds"] / auto["seconds"], **peers}


def auto_growth(bench: Bench) -> Figures:
    """Time, passes and memory of the whole command, as the rows grow tenfold."""
    sizes = (MIXED_ROWS // 2, MIXED_ROWS * 5)
    small, large = (bench.command(_written(bench, rows)[0], "--terms", "auto") for rows in sizes)
    return {"times_as_long": large["command_seconds"] / small["command_seconds"], "small": small, "large": large}
