"""Awkward inputs that all hold the same rows, and the check that a way of reading them gives those rows."""

import bz2
import json
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import lr_spark

ROWS = 240
THIRDS = [slice(start, start + ROWS // 3) for start in range(0, ROWS, ROWS // 3)]


def _rows():
    rng = np.random.default_rng(0)
    x, late = rng.normal(size=ROWS).round(3), rng.normal(size=ROWS).round(3)
    late[THIRDS[0]] = np.nan
    store = np.repeat(["a b", "c%d", "é+f"], ROWS // 3)
    return pd.DataFrame(
        {
            "name": [f"n{number:03}" for number in range(ROWS)],
            "x": x,
            "late": late,
            "count": rng.integers(5, size=ROWS),
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(999, size=ROWS), "h"),
            "store": store,
            "label": (x + (store == "a b") + rng.logistic(size=ROWS) > 0).astype(int),
        }
    )


FRAME = _rows()
# Each condition with the rows that meet it. Only Spark knows the last one's function.
CONDITIONS = {
    None: FRAME,
    "x > -1 and (store like 'c\\%%' or `at` >= '2024-01-10')": FRAME[
        (FRAME.x > -1) & ((FRAME.store == "c%d") | (FRAME["at"] >= "2024-01-10"))
    ],
    "pmod(count, 5) <> 1 and x < 2": FRAME[(FRAME["count"] != 1) & (FRAME.x < 2)],
}
NO_FILTER, ARROW_FILTER, SPARK_FILTER = CONDITIONS


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        table = pa.Table.from_pandas(content, preserve_index=False)
        pq.write_table(table, path, row_group_size=30)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def _csv(frame, **options):
    return frame.to_csv(index=False, **options)


def grown_parquet(folder):
    """Plain subfolders, unfinished work, and columns that change their order, case and type or come late."""
    first, second, third = (FRAME[rows] for rows in THIRDS)
    _write(folder / "a.parquet", first.drop(columns="late").astype({"at": "datetime64[ns]", "count": "int8"}))
    _write(folder / "b/part.parquet", second[second.columns[::-1]].astype({"count": float, "store": "category"}))
    _write(folder / "c/deep/part.parquet", third.rename(columns={"x": "X"}).astype({"label": bool}))
    _write(folder / "_temporary/0/part.parquet", first)
    _write(folder / "_SUCCESS", "")
    return "**/*.parquet"


def folder_values(folder):
    for rows, escaped in zip(THIRDS, ("a b", "c%25d", "é+f"), strict=True):
        _write(folder / f"store={escaped}/part.parquet", FRAME[rows].drop(columns="store"))


def compressed_csv(folder):
    first, second, third = (FRAME[rows] for rows in THIRDS)
    _write(folder / "a.csv.bz2", bz2.compress(_csv(first.drop(columns="late")).encode()))
    _write(folder / "b.csv.zst", pa.compress(_csv(second, sep="|").encode(), "zstd", asbytes=True))
    _write(folder / "c.csv.gz", pa.compress(_csv(third[third.columns[::-1]]).encode(), "gzip", asbytes=True))
    return "{a,b,c,none}.csv.*"


def old_mac_csv(folder):
    _write(folder / "my data.txt", "A title\r\r" + _csv(FRAME, sep=";", decimal=",", lineterminator="\r"))
    return "my data.txt"


def quoted_newlines(folder):
    _write(folder / "notes.csv", _csv(FRAME.assign(name=FRAME.name + '\n"x",\n' * 9 + ".")))


def delta_table(folder):
    from deltalake import DeltaTable, write_deltalake

    table = pa.Table.from_pandas(FRAME, preserve_index=False)
    write_deltalake(folder, table.drop_columns("late")[::-1], partition_by=["store"])
    write_deltalake(folder, table.drop_columns("late")[THIRDS[0]], mode="overwrite")
    DeltaTable(folder).create_checkpoint()
    for rows in THIRDS[1:]:
        write_deltalake(folder, table[rows], mode="append", schema_mode="merge")


def stream_sink(folder):
    for number, rows in enumerate(THIRDS):
        _write(folder / f"part-{number}.parquet", FRAME[rows])
        entry = json.dumps({"path": f"hdfs://elsewhere/sink/part-{number}.parquet", "action": "add"})
        _write(folder / f"_spark_metadata/{number}", f"v1\n{entry}")
    _write(folder / "part-orphan.parquet", FRAME)


INPUTS = [grown_parquet, folder_values, compressed_csv, old_mac_csv, quoted_newlines, delta_table, stream_sink]


def build(make, parent):
    """Write an input below the folder, and return its path or glob from there."""
    return "/".join(filter(None, [make.__name__, make(parent / make.__name__)]))


def upload(service, folder, name):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with service.filesystem.open_output_stream(f"{service.root}/{name}/{path.relative_to(folder)}", None) as stream:
            stream.write(path.read_bytes())


def scores_on(service, name):
    files = service.filesystem.get_file_info(fs.FileSelector(f"{service.root}/{name}"))
    parts = [service.filesystem.open_input_file(file.path).read() for file in files if "/part-" in file.path]
    return pd.concat(pq.ParquetFile(pa.BufferReader(part)).read(use_threads=False).to_pandas() for part in parts)


@cache
def _expected(condition):
    model = lr_spark.train(CONDITIONS[condition], exclude="name", holdout=0.25, tol=1e-12)
    return model, model.predict(CONDITIONS[condition]).probability.to_numpy()


def check(cli, data, condition, flags=(), output=None, read_scores=None):
    """The model, its held-out rows and the scores are those of the same rows in memory. Returns the training's log."""
    model, probabilities = _expected(condition)
    common = ["--input", data, *flags, *(["--where", condition] if condition else [])]
    log = cli(
        "train", *common, "--output", cli.model, "--overwrite", "--exclude", "name", "--holdout", 0.25, "--tol", 1e-12
    ).log
    named = dict(zip(model.coefficients.feature, model.coefficients.coefficient, strict=True))
    assert cli.coefficients == pytest.approx(named, rel=1e-4, abs=1e-5)
    for name in ("rows", "log_loss"):
        assert cli.metrics["metrics"][name] == pytest.approx(model.summary["metrics"][name], rel=1e-5)
    cli("predict", *common, "--model", cli.model, "--output", output or cli.scores, "--overwrite")
    scores = (read_scores() if read_scores else pd.read_parquet(cli.scores)).sort_values("name")
    assert [name[:4] for name in scores.name] == list(CONDITIONS[condition].name)
    np.testing.assert_allclose(scores.probability, probabilities, atol=1e-5)
    return log
