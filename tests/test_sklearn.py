import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jhofd
from jhofd.sklearn import EXPECTED_FAILED_CHECKS, HOFDClassifier, HOFDRegressor


@pytest.fixture(scope="module")
def data():
    return tuple(map(np.asarray, jhofd.problems.ishigami().sample(0, 1000)))


@parametrize_with_checks(
    [HOFDRegressor(), HOFDClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_conventions(estimator, check):
    check(estimator)


def test_it_is_the_librarys_fit(data):
    X, y = data
    weights = 1 + (X[:, 0] > 0)
    regressor = HOFDRegressor(bootstrap=10, seed=2).fit(X, y, sample_weight=weights)
    model = jhofd.fit(X, y, weights=weights, bootstrap=10, seed=2)
    assert regressor.model_.indices().equals(model.indices())
    assert_array_equal(regressor.predict(X), model.predict(X))
    assert_allclose(regressor.feature_importances_, model.importance()["share"])


def test_cross_validation_of_a_pipeline():
    X, y = map(np.asarray, jhofd.problems.ishigami().sample(0, 1500))
    scores = cross_val_score(make_pipeline(StandardScaler(), HOFDRegressor()), X, y, cv=3)
    assert (scores > 0.99).all()


def test_data_frames_keep_their_names_and_categories(data):
    x = data[0].T
    X = pd.DataFrame(
        {"x": x[0], "word": np.where(x[1] > 0, "up", "down"), "code": pd.Categorical(x[2] // 2)}
    )
    y = pd.Series(x[0] + 2 * (x[1] > 0) + (x[2] // 2) ** 2, name="height")
    regressor = HOFDRegressor().fit(X.set_axis(X.index[::-1]), y)  # rows go by position
    assert regressor.model_.target == "height"
    assert sorted(regressor.model_.labels[:3]) == ["code", "word", "x"]
    assert list(regressor.feature_names_in_) == ["x", "word", "code"]
    assert_allclose(regressor.predict(X), y, atol=0.02)
    for unseen in (None, "level"):
        with pytest.warns(UserWarning, match="column 'word'.* never saw"):
            predicted = regressor.predict(X.assign(word=unseen))
        assert_allclose(predicted, y - 2 * (x[1] > 0) + 2 * np.mean(x[1] > 0), atol=0.05)


def test_a_gap_is_a_value_and_drops_no_row(data):
    X = np.where((np.arange(1000) < 30)[:, None] & [True, False, False], np.nan, data[0])
    y = X[:, 1] + np.nan_to_num(X[:, 0], nan=5)
    regressor = HOFDRegressor().fit(X, y)
    assert regressor.model_.rows.used == 1000
    assert_allclose(regressor.predict(X), y, atol=0.05)


def test_clusters_reach_the_fit_by_position(data):
    sites = pd.Series(np.arange(1000) % 50)[::-1]
    regressor = HOFDRegressor().fit(pd.DataFrame(data[0]), data[1], clusters=sites)
    assert regressor.model_.rows.clusters == 50


def test_the_classifier_gives_probabilities(data, rng):
    X = data[0]
    chance = 1 / (1 + np.exp(-2 * X[:, 0]))
    classifier = HOFDClassifier().fit(X, np.where(rng.random(1000) < chance, "pass", "fail"))
    assert (list(classifier.classes_), classifier.model_.target) == (["fail", "pass"], "pass")
    assert np.mean(abs(classifier.predict_proba(X) - np.c_[1 - chance, chance])) < 0.03
    assert classifier.predict([[-3, 0, 0], [3, 0, 0]]).tolist() == ["fail", "pass"]


def test_outputs_count_equally_whatever_their_units(data):
    X = data[0]
    Y = X[:, :2] / X[:, :2].std(0) * [[1, 3]]
    regressor = HOFDRegressor().fit(X, Y)
    assert_allclose(regressor.predict(X), Y, atol=0.01)
    assert_allclose(regressor.feature_importances_, [0.5, 0.5, 0], atol=1e-3)
    assert regressor.fit(X, Y[:, :1]).predict(X).shape == (1000, 1)


@pytest.mark.parametrize(
    ("y", "weights", "reason", "mean"),
    [
        ([1, 2, 6], None, "count as 3.0", 3),
        ([1] + [0] * 19, [19] + [1] * 19, "count as 3.8", 0.5),
        ([7] + [2] * 19, [0] + [1] * 19, "y is constant", 2),
    ],
)
def test_with_nothing_to_learn_it_predicts_the_mean(data, y, weights, reason, mean):
    with pytest.warns(UserWarning, match=reason):
        regressor = HOFDRegressor().fit(data[0][: len(y)], y, weights)
    assert regressor.model_ is None
    assert_allclose(regressor.predict(data[0][:2]), [mean, mean])
    assert_array_equal(regressor.feature_importances_, [0, 0, 0])


def test_a_missing_scikit_learn_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "jhofd.sklearn")
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        importlib.import_module("jhofd.sklearn")
