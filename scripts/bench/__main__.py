"""Time lr_spark and its peers in one run, on an otherwise idle machine. Prints one JSON object a row."""

import argparse
import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession

from bench.harness import Bench
from bench.rows import ROWS, small_file
from lr_spark.spark.session import UNIX_SOCKETS


def start_spark(master: str, folder: Path) -> SparkSession:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.driver.memory": "9g" if master.startswith("local") else "3g",  # MLlib caches all the data
        "spark.executor.memory": "5g",
        "spark.driver.maxResultSize": "0",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.hadoop.fs.viewfs.mounttable.bench.link./data": folder.as_uri(),
        UNIX_SOCKETS: "true",
    }
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    blas = spark._jvm.dev.ludovic.netlib.blas.NativeBLAS.getInstance().getClass().getSimpleName()
    print(json.dumps({"spark": spark.version, "master": master, "mllib_blas": blas}), flush=True)
    return spark


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; all by default")
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the rows of each workload")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3, help="of lr_spark; the median counts")
    parser.add_argument("--master", default="local[2]")
    parser.add_argument("--folder", type=Path, default=Path(".local/benchmark"), help="for the generated data")
    parser.add_argument("--a9a", type=Path, help="adds the row a9a, on your copy of that LIBSVM file")
    options = parser.parse_args()
    rows = ROWS | ({"a9a": partial(small_file, options.a9a)} if options.a9a else {})
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no such row: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the JVM: Spark runs a task on each core
    folder = options.folder.resolve()
    bench = Bench(start_spark(options.master, folder), folder, options.size, options.seed, options.runs)
    del os.environ["OPENBLAS_NUM_THREADS"]
    for name in options.rows or rows:
        print(json.dumps({"row": name, **rows[name](bench)}), flush=True)


main()
