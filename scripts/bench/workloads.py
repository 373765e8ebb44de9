"""Seeded data sets with the awkwardness of real ones: correlation, mixed scales, Zipf tails, gaps."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import DoubleType, StructField, StructType
from scipy import sparse

FILES = 8


def file_sizes(rows: int, most: int = 250_000) -> list[int]:
    files = max(FILES, -(-rows // most))
    return [rows // files + (index < rows % files) for index in range(files)]


def dense(rows: int, columns: int, seed: int, classes: int = 2) -> Iterator[pa.Table]:
    """Columns driven by shared factors, on scales from 0.01 to 100, with offsets."""
    rng = np.random.default_rng(seed)
    factors = max(2, columns // 10)
    loadings = rng.normal(size=(columns, factors)) / np.sqrt(factors)
    scales = 10 ** rng.uniform(-2, 2, (columns, 1))
    offsets = rng.normal(size=(columns, 1))
    effects = rng.normal(size=(classes, columns)) * (rng.random(columns) < 0.5) * 2 / np.sqrt(columns)
    for size in file_sizes(rows):
        standard = loadings @ rng.normal(size=(factors, size)) + 0.3 * rng.normal(size=(columns, size))
        label = (effects @ standard + rng.gumbel(size=(classes, size))).argmax(axis=0)
        values = (standard + offsets) * scales
        yield pa.table({**{f"x{j}": column for j, column in enumerate(values)}, "label": label.astype(float)})


def zipf(rng: np.random.Generator, levels: int, size: int | tuple[int, int]) -> np.ndarray:
    """Ranks in [0, levels) with probability close to 1 / (rank + 1)."""
    return np.minimum(np.exp(rng.random(size) * np.log(levels + 1)).astype(np.int32) - 1, levels - 1)


def bag_of_words(rows: int, features: int, seed: int, draws: int = 41) -> Iterator[pa.Table]:
    """Spark ML sparse vectors with about 39 Zipf-distributed ones a row."""
    rng = np.random.default_rng(seed)
    position = rng.permutation(features).astype(np.int32)
    effects = rng.normal(size=features) * 0.4
    spark_schema = StructType([StructField("features", VectorUDT()), StructField("label", DoubleType())])
    for size in file_sizes(rows):
        indices = position[zipf(rng, features, size * draws)]
        matrix = sparse.csr_array((np.ones(size * draws), indices, np.arange(size + 1) * draws), (size, features))
        matrix.sum_duplicates()
        matrix.data[:] = 1
        label = (matrix @ effects + rng.logistic(size=size) > 0).astype(float)
        offsets = pa.array(matrix.indptr, pa.int32())
        fields = {
            "type": pa.array(np.zeros(size, np.int8)),
            "size": pa.array(np.full(size, features, np.int32)),
            "indices": pa.ListArray.from_arrays(offsets, pa.array(matrix.indices, pa.int32())),
            "values": pa.ListArray.from_arrays(offsets, matrix.data),
        }
        table = pa.table({"features": pa.StructArray.from_arrays(fields.values(), list(fields)), "label": label})
        yield table.replace_schema_metadata(
            {"org.apache.spark.sql.parquet.row.metadata": json.dumps(spark_schema.jsonValue())}
        )


def click_log(rows: int, levels: int, seed: int) -> Iterator[pa.Table]:
    """13 skewed counts with gaps and 26 hexadecimal categories, from a handful of levels to very many."""
    rng = np.random.default_rng(seed)
    shares = np.geomspace(1, 40_000, 26)
    sizes = np.maximum(3, shares / shares.sum() * levels).astype(int)
    names = [pa.array([f"c{code:07x}" for code in rng.choice(2**28, size, replace=False)]) for size in sizes]
    effects = [rng.normal(size=size) * 0.25 for size in sizes]
    slopes, gaps = rng.normal(size=13) * 0.2, rng.uniform(0, 0.45, 13)
    for size in file_sizes(rows):
        margin, columns = np.full(size, -1.2), {}
        activity = rng.normal(size=size)
        for j in range(13):
            level = 0.6 * activity + 0.8 * rng.normal(size=size)
            margin += slopes[j] * level
            columns[f"I{j + 1}"] = pa.array(np.floor(np.exp(level + j / 2)), mask=rng.random(size) < gaps[j])
        for j in range(26):
            codes = zipf(rng, sizes[j], size)
            margin += effects[j][codes]
            columns[f"C{j + 1}"] = names[j].take(codes)
        yield pa.table({"label": (margin + rng.logistic(size=size) > 0).astype(float), **columns})


def write_libsvm(table: pa.Table, path: Path) -> None:
    indices = table["features"].combine_chunks().field("indices")
    entries = pc.binary_join_element_wise(pc.add(indices.values, 1).cast(pa.string()), "1", ":")
    rows = pc.binary_join(pa.ListArray.from_arrays(indices.offsets, entries), " ")
    lines = pc.binary_join_element_wise(table["label"].cast(pa.string()), rows, " ")
    path.write_text("\n".join(lines.to_pylist()) + "\n")


def write_csv(table: pa.Table, path: Path, sep: str = ",") -> None:
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(delimiter=sep, quoting_style="none"))


WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "parquet": pq.write_table,
    "csv": write_csv,
    "tsv": partial(write_csv, sep="\t"),
    "libsvm": write_libsvm,
}


def write(tables: Iterator[pa.Table], folder: Path, file_format: str = "parquet") -> Path:
    """Write one file a table, unless an earlier run finished the folder."""
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for index, table in enumerate(tables):
            WRITERS[file_format](table, folder / f"part-{index:05}.{file_format}")
        (folder / "_SUCCESS").touch()
        os.sync()  # or the disk would still be busy during the first timing
    return folder
