from dataclasses import replace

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
    assert 0.005 < row["high"] - row["low"] < 0.1
    # x0 is uncorrelated with x1 x2, whose variance is 1 + 0.3^2.
    wide = models.aggregate(0.999).loc["x0"]
    assert wide["low"] < (9 + 1) / (9.04 + 1 + 1.09 + 0.04) < wide["high"]


def test_groups_reach_every_output(models):
    found = models.group_indices({"all": iter(range(4))})["S"]
    assert found["pair", "all"] == pytest.approx(models["pair"].S.sum())
    with pytest.raises(ValueError, match="name of an input outside it"):
        models.group_indices({"x0": [1, 2]})


def test_models_are_a_mapping(models):
    assert (9 in models, models.get("absent"), models[-1].target) == (False, None, "pair")


def test_equal_weights_average_the_indices(models):
    expected = np.mean([by_term(models[name])[0,] for name in ("line", "pair")])
    row = models.aggregate(weights="equal").loc["x0"]
    assert row["S"] == pytest.approx(expected)
    assert row["high"] - row["low"] < 0.1
    with pytest.raises(ValueError, match="weights"):
        models.aggregate(weights="size")


def test_the_summary_does_not_depend_on_units(models):
    rescaled = jhofd.fit(X, Y | {"pair": 1024 * Y["pair"]}, bootstrap=100)
    assert rescaled.summary() == models.summary()
    assert (models.curve, models.weighting) == (None, "equal")
    assert models.shares().loc["pair"].tolist() == pytest.approx(
        models["pair"].importance()["share"]
    )


def test_only_a_curve_is_weighted_by_variance(models):
    line, pair = models["line"], models["pair"]

    def named(names, fits):
        return jhofd.Models(tuple(replace(fit, target=name) for name, fit in zip(names, fits)))

    times = ["T2 at -0.5 s", "T2 at 0 s", "T2 at 0.5 s", "T2 at 1 s", "T2 at 2 s", "T2 at 10 s"]
    curve = named(times, [line] * 3 + [pair] * 3)
    assert (curve.curve.tolist(), curve.weighting) == ([-0.5, 0, 0.5, 1, 2, 10], "variance")
    assert named(times, [line, pair] * 3).curve is None
    assert named("abcdef", curve.models).curve is None


def test_notes_that_repeat_are_merged(models):
    noted = [replace(m, findings=("Rows repeat.", f"Only {m.target}.")) for m in models.models]
    text = jhofd.Models(tuple(noted)).summary()
    assert text.count("Rows repeat.") == 1
    assert "Every output: Rows repeat." in text
    assert "pair: Only pair." in text


def test_the_summary_needs_no_special_characters(models):
    assert str(models).isascii()
    assert str(models["pair"]).isascii()


def test_contributions_add_up_to_the_prediction(models):
    model = models["pair"]
    found, components = model.contributions(X[:50]), model.components(X[:50])
    np.testing.assert_allclose(
        model.intercept + found.sum(axis=1), model.predict(X[:50]), atol=1e-5
    )
    own = components["x1:x2"] / 2 + components.get("x1", 0)
    np.testing.assert_allclose(found["x1"], own)
    assert not found["x3"].any()


def test_a_column_and_a_pair_never_share_a_label(models):
    model = models["pair"]
    model = replace(model, encoding=replace(model.encoding, names=("a:b", "a", "b", "t:s")))
    assert [model.label(term) for term in [(0,), (1, 2), (3,)]] == ["`a:b`", "a:b", "t:s"]
    assert (model.term("a:b"), model.term("`a:b`"), model.term(["a:b"])) == ((1, 2), (0,), (0,))
    assert model.group_indices({}).index.is_unique


def test_an_input_that_was_not_found_is_bounded_by_what_could_be_missed(models):
    model = replace(models["line"], detection_limit=0.02, r2=0.85)
    for table in (model.importance(), model.sensitivity()):
        row = table.loc["x3"]
        assert (row["total"], row["total_high"]) == pytest.approx((0, 0.02))
        assert row["total_bound"] == pytest.approx(0.17)
    assert model.importance().loc["x3", ["high", "main_high"]].tolist() == [0.02, 0.02]


def curve(X, times):
    return np.exp(X[:, [0]] / 3) * np.sin(times + X[:, [1]]) + X[:, [2]] * times


def test_a_curve_costs_a_few_fits_and_gives_each_output_its_own_result(monkeypatch, tmp_path):
    fits, fit = [], _driver.Driver.fit
    monkeypatch.setattr(_driver.Driver, "fit", lambda *given: fits.append(0) or fit(*given))
    times, fresh = np.linspace(0, 2, 40), correlated(np.random.default_rng(9), 1000, 4, 0.3)
    models = jhofd.fit(X, curve(X, times))
    assert 3 <= len(fits) <= 6
    for k in (7, 19, 31):
        model, alone = models[k], jhofd.fit(X, curve(X, times)[:, k])
        assert distance(by_term(model), by_term(alone)) < 0.01
        assert model.r2 == pytest.approx(alone.r2, abs=0.002)
        assert np.mean((model.predict(fresh) - alone.predict(fresh)) ** 2) < 0.002
        parts = model.components(X)
        assert abs(np.corrcoef(parts["x0:x1"], parts["x1"])[0, 1]) < 1e-3
    models.save(tmp_path / "curve")
    assert np.array_equal(jhofd.load(tmp_path / "curve").predict(fresh), models.predict(fresh))


def test_an_output_that_the_curve_does_not_span_keeps_its_own_terms():
    models = jhofd.fit(X, np.c_[curve(X, np.linspace(0, 2, 30)), X[:, 3] + 5 * noise[0]])
    assert models[-1].terms == [(3,)]
    assert all(3 not in term for model in models.models[:-1] for term in model.terms)
