"""The model is MLlib's own, in the JVM, holding our coefficients: it transforms, evaluates and saves as MLlib does."""

import json
from typing import Any

from pyspark.ml import classification
from pyspark.ml.common import _py2java
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.ml.util import JavaMLReader, JavaMLWriter
from pyspark.sql import DataFrame, SparkSession

from lr_spark.core.matrix import Array
from lr_spark.model.table import to_json
from lr_spark.spark.hadoop import Hadoop, HadoopStorage

SUMMARY_FILE = "lr_spark.json"


class ConvergenceWarning(UserWarning):
    """The fit stopped short of the optimum."""


class _History:
    fit_summary: dict[str, Any]

    @property
    def objectiveHistory(self) -> list[float]:
        return [entry["objective"] for entry in self.fit_summary.get("history", ())] or [0.0]

    @property
    def totalIterations(self) -> int:
        return self.fit_summary.get("iterations", 0)


class _Summary(_History, classification.LogisticRegressionTrainingSummary):
    pass


class _BinarySummary(_History, classification.BinaryLogisticRegressionTrainingSummary):
    pass


class LogisticRegressionModel(classification.LogisticRegressionModel):
    fit_summary: dict[str, Any] = {}  # what metrics.json holds for the job
    coefficient_table: Any = None  # a pandas DataFrame, with `inference`
    _trained_on: DataFrame | None = None

    @classmethod
    def of(cls, uid: str, dataset: DataFrame, matrix: Array, summary: dict[str, Any]) -> "LogisticRegressionModel":
        """`matrix` has the intercepts in its last column, and one row unless the family is multinomial."""
        context: Any = dataset.sparkSession.sparkContext
        weights = DenseMatrix(len(matrix), matrix.shape[1] - 1, matrix[:, :-1].ravel(), isTransposed=True)
        parts = (_py2java(context, weights), _py2java(context, DenseVector(matrix[:, -1].copy())))
        theirs = context._jvm.org.apache.spark.ml.classification.LogisticRegressionModel
        model = cls(theirs(uid, *parts, max(2, len(matrix)), len(matrix) > 1))
        model.fit_summary, model._trained_on = summary, dataset
        return model

    @property
    def converged(self) -> bool | None:
        """None for a model that MLlib saved."""
        return self.fit_summary.get("converged")

    @property
    def hasSummary(self) -> bool:
        return self._trained_on is not None

    @property
    def summary(self) -> Any:
        if self._trained_on is None:
            raise RuntimeError("No training summary is available for a loaded model. Use evaluate.")
        self._transfer_params_to_java()
        summary = (_BinarySummary if self.numClasses <= 2 else _Summary)(self._call_java("evaluate", self._trained_on))
        summary.fit_summary = self.fit_summary
        return summary

    def write(self) -> JavaMLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> Any:
        return _Reader(classification.LogisticRegressionModel)


def _storage() -> HadoopStorage:
    return HadoopStorage(Hadoop(SparkSession.builder.getOrCreate()))


class _Writer(JavaMLWriter):
    def __init__(self, model: LogisticRegressionModel) -> None:
        super().__init__(model)
        self.summary = model.fit_summary

    def save(self, path: str) -> None:
        super().save(path)
        _storage().write(f"{path}/{SUMMARY_FILE}", to_json(self.summary).encode())


class _Reader(JavaMLReader):
    def load(self, path: str) -> LogisticRegressionModel:
        theirs = super().load(path)
        # A copy, because a wrapper lets go of its Java object when it is collected.
        model = theirs._copyValues(LogisticRegressionModel(theirs._java_obj.copy(theirs._empty_java_param_map())))
        model.fit_summary = json.loads(_storage().read(f"{path}/{SUMMARY_FILE}") or "{}")
        return model
