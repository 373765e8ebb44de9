import numpy as np
import pytest
from awkward import CASES, NAME, awkward, drifted

import lr_spark


@pytest.mark.parametrize(("classes", "options"), [*CASES, (2, {"hash": ["plan", NAME], "hash_bits": 3})])
def test_sql_on_spark_gives_the_probabilities_of_predict(spark, cli, classes, options):
    model, frame = lr_spark.train(awkward(classes=classes), **options), drifted(awkward(classes=classes))
    model.save(cli.model)
    spark.read.parquet(str(cli.file(frame))).createOrReplaceTempView("people")
    found = spark.sql(f"SELECT {cli('export', cli.model).out} FROM people").collect()
    np.testing.assert_allclose([row[0] for row in found], model.predict(frame).probability.tolist(), atol=1e-9)
