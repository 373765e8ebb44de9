import json

import pandas as pd
import pytest
from support import ROOT, numbers, table_of

pytestmark = pytest.mark.deployment


def test_a_good_day_scores_and_a_bad_day_leaves_yesterdays_model(run, master, home, node_python, cli):
    X, y = numbers(3000)
    for day, labels in (
        ("2026-03-01", (X[:, 0] + X[:, 1] * 0.1 > X[:, 0].mean()) ^ (X[:, 2] > X[:, 2].max() - 1)),
        ("2026-03-02", y[::-1]),
    ):
        cli.file(table_of(X, labels), f"training/{day}/part.parquet")
        cli.file(table_of(X, labels).drop_columns("label"), f"new/{day}/part.parquet")
    settings = {
        "AIRFLOW_HOME": cli.folder / "airflow",
        "AIRFLOW__CORE__DAGS_FOLDER": ROOT / "jobs",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": master}),
        "AIRFLOW_VAR_LR_SPARK_HOME": home,
        "AIRFLOW_VAR_LR_SPARK_DATA": cli.folder,
        "LR_SPARK_RETRY_SECONDS": 0,
        "PYSPARK_PYTHON": node_python,
    }
    airflow = ROOT / ".venv-airflow/bin/airflow"
    run(airflow, "db", "migrate", **settings)
    run(airflow, "dags", "test", "lr_spark_daily", "2026-03-01", **settings)
    assert len(pd.read_parquet(cli.folder / "scores/2026-03-01")) == 3000
    model = (cli.folder / "models/2026-03-01/coefficients.parquet").read_bytes()

    failed = run(airflow, "dags", "test", "lr_spark_daily", "2026-03-02", code=1, **settings)
    assert "under --min-auc" in failed.stdout + failed.stderr
    assert [path.name for folder in ("models", "scores") for path in (cli.folder / folder).iterdir()] == [
        "2026-03-01"
    ] * 2
    assert (cli.folder / "models/2026-03-01/coefficients.parquet").read_bytes() == model
