import numpy as np
import pytest
from oracle import by_term, correlated, distance

import jhofd
from jhofd._runtime import driver as _driver

rng = np.random.default_rng(2)
X = correlated(rng, 1000, 4, 0.3)
noise = 0.2 * rng.standard_normal((2, 1000))
Y = {
    "line": 3 * X[:, 0] + noise[0],
    "fixed": np.full(1000, 7.0),
    "pair": X[:, 1] * X[:, 2] + X[:, 0] + noise[1],
}


@pytest.fixture(scope="module")
def models():
    return jhofd.fit(X, Y, bootstrap=100)


def test_each_output_has_its_own_fit(models):
    assert list(models) == list(Y)
    for name in ("line", "pair"):
        assert distance(by_term(models[name]), by_term(jhofd.fit(X, Y[name]))) < 1e-3
    assert models.indices().loc["pair", "S"].tolist() == models[2].S.tolist()


def test_vmapped_outputs_agree(models, monkeypatch):
    monkeypatch.setattr(_driver, "on_cpu", lambda: False)
    for name, model in jhofd.fit(X, Y).items():
        assert distance(by_term(model), by_term(models[name])) < 1e-3


def test_a_constant_output_is_reported(models):
    assert models.constant_outputs == ["fixed"]
    assert "fixed" in models.summary()
    np.testing.assert_array_equal(models.predict(X)[:, 1], 7)


def test_the_aggregate_is_weighted_by_variance(models):
    variance = {name: Y[name].var() for name in ("line", "pair")}
    expected = sum(v * by_term(models[name])[0,] for name, v in variance.items()) / sum(
        variance.values()
    )
    row = models.aggregate().loc["x0"]
    assert row["S"] == pytest.approx(expected, abs=1e-5)
    assert row["S"] - 0.05 < row["low"] < row["S"] < row["high"]


def test_groups_reach_every_output(models):
    found = models.group_indices({"all": iter(range(4))})["S"]
    assert found["pair", "all"] == pytest.approx(models["pair"].S.sum())
    with pytest.raises(ValueError, match="name of an input outside it"):
        models.group_indices({"x0": [1, 2]})


def test_models_are_a_mapping(models):
    assert (9 in models, models.get("absent"), models[-1].target) == (False, None, "pair")
