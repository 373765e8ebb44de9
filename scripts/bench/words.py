"""Rows that time words and tags, from raw text to the model, against MLlib's Tokenizer and CountVectorizer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.ml import Pipeline, feature
from scipy import sparse

from bench import workloads
from bench.harness import Bench, Figures
from bench.mllib import against, matrix_of, timed_fit
from bench.reference import Penalty

ROWS, VOCABULARY = 2_000_000, 200_000
ITEMS_A_ROW = {"title": 20, "tags": 8}
PENALTY = Penalty(1e-5, standardised=False)
INTERCEPT = "(intercept)"


def documents(column: str, rows: int, vocabulary: int, seed: int) -> Iterator[pa.Table]:
    """Zipf-distributed words. Titles have capitals but no punctuation, which MLlib's Tokenizer would not split at."""
    rng = np.random.default_rng(seed)
    letters = rng.integers(ord("a"), ord("z") + 1, (vocabulary, 10), np.uint8)
    lengths = 2 + np.log(np.arange(vocabulary) + 1) * 0.6  # common words are short
    letters[np.arange(10) >= lengths[:, None]] = 0
    words, effects = pa.array(letters.view("S10").ravel().astype(str)), rng.normal(size=vocabulary) * 0.4
    for size in workloads.file_sizes(rows):
        offsets = np.append(0, np.cumsum(1 + rng.poisson(ITEMS_A_ROW[column] - 1, size))).astype(np.int32)
        codes = workloads.zipf(rng, vocabulary, int(offsets[-1]))
        label = (np.add.reduceat(effects[codes], offsets[:-1]) + rng.logistic(size=size) > 0).astype(float)
        cells = pa.ListArray.from_arrays(offsets, words.take(codes))
        if column == "title":
            cells = pc.ascii_capitalize(pc.binary_join(cells, " "))
        yield pa.table({column: cells, "label": label})


def objective(folder: Path, column: str, coefficients: dict[str, float]) -> float:
    """From each item's coefficient, by code that shares nothing with lr_spark."""
    intercept = coefficients.pop(INTERCEPT)
    names, values = pa.array(list(coefficients)), np.array(list(coefficients.values()))
    loss, rows = 0.0, 0
    for path in folder.glob("part-*"):
        table = pq.read_table(path)
        cells = table[column].combine_chunks()
        lists = pc.split_pattern(pc.ascii_lower(cells), " ") if column == "title" else cells
        codes = np.array(pc.index_in(lists.flatten(), names))
        has = sparse.csr_array((np.ones(len(codes), bool), codes, np.array(lists.offsets)), (len(table), len(names)))
        has.sum_duplicates()
        margins = has @ values + intercept
        loss += (np.logaddexp(0, margins) - table["label"].to_numpy() * margins).sum()
        rows += len(table)
    return loss / rows + PENALTY.reg_param / 2 * (values @ values)


def words_and_tags(column: str, bench: Bench) -> Figures:
    rows, vocabulary = int(ROWS * bench.size), int(VOCABULARY * bench.size)
    folder = bench.folder / f"{column}-{rows}-{vocabulary}-{bench.seed}"
    workloads.write(documents(column, rows, vocabulary, bench.seed), folder)
    is_text = column == "title"
    ours = bench.train(folder, "--reg-param", PENALTY.reg_param, *(["--text", column] * is_text))
    counter = feature.CountVectorizer(
        inputCol="words" if is_text else column, outputCol="features", binary=True, vocabSize=vocabulary
    )
    stages: list[Any] = [feature.Tokenizer(inputCol=column, outputCol="words"), counter] if is_text else [counter]
    fitted: list[Any] = []

    def read() -> Any:
        frame = bench.spark.read.parquet(str(folder))
        fitted[:] = [Pipeline(stages=stages).fit(frame)]
        return fitted[0].transform(frame).select("label", "features")

    seconds, model = timed_fit(folder, read, PENALTY, ours["objective"])
    stored = pq.read_table(bench.model / "coefficients.parquet")
    models = [
        zip(stored["level"].fill_null(INTERCEPT).to_pylist(), stored["coefficient"].to_pylist(), strict=True),
        zip([*fitted[0].stages[-1].vocabulary, INTERCEPT], matrix_of(model)[0], strict=True),
    ]
    return against(ours, seconds, model, [objective(folder, column, dict(each)) for each in models])
