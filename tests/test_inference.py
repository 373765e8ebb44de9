"""People compare --inference with R and Stata digit by digit."""

import numpy as np
import pytest
import statsmodels.api as sm
from support import numbers, table_of

import lr_spark


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", ["auto", "lbfgs", "gd"])
def test_the_table_has_seven_digits_by_default(solver, classes, robust):
    X, y = numbers(2000, classes=classes)
    peer = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(X))
    expected = peer.fit(disp=False, tol=1e-13, cov_type="HC0" if robust else "nonrobust")
    model = lr_spark.train(table_of(X, y), inference=True, robust=robust, solver=solver)
    table = model.coefficients.dropna(subset="std_error")
    columns = {"coefficient": "params", "std_error": "bse", "z_value": "tvalues", "p_value": "pvalues"}
    for ours, theirs in columns.items():
        np.testing.assert_allclose(table[ours], getattr(expected, theirs).T.ravel(), rtol=2e-8)
