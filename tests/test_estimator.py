import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression as Theirs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import numbers

from lr_spark import LogisticRegression


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks_pass():
    results = check_estimator(LogisticRegression(), on_fail=None)
    assert len(results) > 50
    assert not [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"]


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix, pd.DataFrame])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"C": 0.05, "class_weight": "balanced"}, {"fit_intercept": False}, {"C": np.inf}]
)
def test_attributes_and_methods_match_scikit_learn(container, classes, options):
    X, y = numbers(classes=classes)
    X, y = container(X), np.array(["b", "a", "c"])[y]
    ours = LogisticRegression(tol=1e-13, **options).fit(X, y)
    theirs = Theirs(solver="newton-cg", tol=1e-11, **options).fit(X, y)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-4)


def test_it_works_in_a_grid_search_over_a_pipeline():
    X, y = numbers()

    def scores(estimator):
        grid = {"logisticregression__C": [0.01, 1], "logisticregression__l1_ratio": [0.5, 1]}
        search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, scoring="neg_log_loss", cv=3)
        return search.fit(X, y).cv_results_["mean_test_score"]

    expected = scores(Theirs(solver="saga", tol=1e-9, max_iter=9999, random_state=0))
    np.testing.assert_allclose(scores(LogisticRegression(solver="saga", tol=1e-12)), expected, atol=5e-3)


def test_an_unfinished_fit_warns_and_a_warm_start_goes_on():
    X, y = numbers()
    model = LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert not model.converged_
    assert model.set_params(max_iter=None).fit(X, y).converged_
    assert model.fit(X, y).n_iter_ == [0]


def test_a_solver_that_would_change_the_optimum_is_refused_by_name():
    with pytest.raises(ValueError, match="liblinear"):
        LogisticRegression(solver="liblinear").fit(*numbers())


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "gd"])
def test_two_class_softmax_with_l1_has_the_probabilities_of_the_binary_model(solver):
    """Its rows may share a coefficient in any way, at the same L1 penalty."""
    X, y = numbers()
    X /= X.std(axis=0)
    ours = LogisticRegression(C=0.1, l1_ratio=1, multi_class="multinomial", solver=solver, tol=1e-12).fit(X, y)
    theirs = Theirs(C=0.1, l1_ratio=1, solver="saga", tol=1e-10, max_iter=9999, random_state=0).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
