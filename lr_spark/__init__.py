"""Exact, fast logistic regression on Spark. Names are imported on first use, so executors load only what they run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lr_spark.api import Model, load, train
    from lr_spark.estimator import LogisticRegression

__all__ = ["LogisticRegression", "Model", "load", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'lr_spark' has no attribute {name!r}")
    return getattr(import_module("lr_spark.estimator" if name == "LogisticRegression" else "lr_spark.api"), name)
