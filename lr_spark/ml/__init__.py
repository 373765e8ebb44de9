"""Stand-ins for pyspark.ml.classification's LogisticRegression and LogisticRegressionModel."""

from lr_spark.ml.estimator import LogisticRegression
from lr_spark.ml.model import ConvergenceWarning, LogisticRegressionModel

__all__ = ["ConvergenceWarning", "LogisticRegression", "LogisticRegressionModel"]
