"""An Airflow 3 DAG: train on the day's data, and score only if the model passes its gate.

It needs the connection `spark_default` and two variables: `lr_spark_home`, a checkout in which `scripts/package zip`
has run, and `lr_spark_data`, the folder or URI below which the paths here lie.
"""

import os
from datetime import datetime, timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

HOME = "{{ var.value.lr_spark_home }}"
DATA = "{{ var.value.lr_spark_data }}"
MODEL = DATA + "/models/{{ ds }}"


def job(name: str, *arguments: str) -> SparkSubmitOperator:
    # --overwrite makes a retry safe: an output is replaced only once its successor is whole.
    return SparkSubmitOperator(
        task_id=name,
        name=f"lr-spark {name} {{{{ ds }}}}",
        application=f"{HOME}/jobs/{name}.py",
        py_files=f"{HOME}/dist/lr_spark.zip",
        application_args=[*arguments, "--overwrite"],
    )


with DAG(
    dag_id="lr_spark_daily",
    schedule="@daily",
    start_date=datetime(2026, 1, 1),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(seconds=int(os.environ.get("LR_SPARK_RETRY_SECONDS", 300)))},
):
    gate = ("--holdout", "0.1", "--min-auc", "0.7")
    train = job("train", "--input", DATA + "/training/{{ ds }}", "--label", "label", *gate, "--output", MODEL)
    predict = job("predict", "--model", MODEL, "--input", DATA + "/new/{{ ds }}", "--output", DATA + "/scores/{{ ds }}")
    train >> predict
