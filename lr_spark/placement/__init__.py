"""Staged data on a scratch disk, and tasks on this process's threads. The tasks on Spark are in `spark`."""
