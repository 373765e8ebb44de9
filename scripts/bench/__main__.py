"""Time lr_spark and its peers in one run, on an otherwise idle machine. Prints one JSON object a row."""

import argparse
import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path

from bench.harness import Bench
from bench.mllib import small_file
from bench.rows import ROWS
from bench.terms import real_tables


def describe_spark(bench: Bench) -> dict[str, str]:
    """Starts the JVM, with BLAS on one thread because Spark runs a task on each core."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    blas = bench.spark._jvm.dev.ludovic.netlib.blas.NativeBLAS.getInstance().getClass().getSimpleName()
    del os.environ["OPENBLAS_NUM_THREADS"]
    return {"spark": bench.spark.version, "master": bench.master, "mllib_blas": blas}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; all by default")
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the rows of each workload")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=5, help="of lr_spark; the median counts")
    parser.add_argument("--master", default="local[2]")
    parser.add_argument("--executor-memory", default="5g", help="with a cluster's master")
    parser.add_argument("--folder", type=Path, default=Path(".local/benchmark"), help="for the generated data")
    parser.add_argument("--a9a", type=Path, help="adds the row a9a, on your copy of that LIBSVM file")
    parser.add_argument("--tables", type=Path, help="adds the row real-tables, on your folder of Parquet files")
    parser.add_argument("--ebm-bags", type=int, help="for real-tables; by default EBM's own")
    options = parser.parse_args()
    rows = ROWS | ({"a9a": partial(small_file, options.a9a)} if options.a9a else {})
    if options.tables:
        rows["real-tables"] = partial(real_tables, options.tables, options.ebm_bags)
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no such row: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    folder = options.folder.resolve()
    bench = Bench(folder, options.size, options.seed, options.runs, options.master, options.executor_memory)
    print(json.dumps(describe_spark(bench)), flush=True)
    for name in options.rows or rows:
        print(json.dumps({"row": name, **rows[name](bench)}), flush=True)


main()
