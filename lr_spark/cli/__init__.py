"""The command line. `main(argv)` returns the exit code, and uses the active SparkSession if there is one."""

from lr_spark.cli.app import main

__all__ = ["main"]
