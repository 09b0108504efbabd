"""Fits to few runs of a simulator, through the public names."""

import pickle
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jhofd
from jhofd._surrogates import kernels

BEAM, LIMIT = jhofd.problems.beam(), 0.066
INDICES = ["first", "total", "shapley"]


@pytest.fixture(autouse=True)
def fewer_points(monkeypatch):
    monkeypatch.setattr("jhofd._results.emulation.integration.MOST_PAIRS", 1 << 13)
    monkeypatch.setattr("jhofd._results.emulation.integration.DRAW_PAIRS", 1 << 9)
    monkeypatch.setattr("jhofd.problems.conditional.PAIRS", 1 << 15)


@pytest.fixture(scope="module")
def beam():
    X = BEAM.law.design(60, seed=0)
    return jhofd.fit(X, BEAM.function(X), reference=BEAM.law, bootstrap=20)


@pytest.fixture(scope="module")
def fresh():
    return BEAM.law.sample(1 << 17, seed=5)


def test_the_beam_from_sixty_runs(beam, fresh):
    X = fresh[:4096]
    error = np.mean((beam.predict(X) - BEAM.function(X)) ** 2) / BEAM.function(X).var()
    assert error < 1e-3 and 1 - beam.r2 > error / 10
    assert_allclose(beam.sensitivity()[INDICES], BEAM.sensitivity, atol=5e-3)
    assert "Surrogate: product kernel on a log scale" in beam.summary()
    assert "do not come from" not in beam.summary()


def test_the_parts_add_up_to_the_prediction(beam, fresh):
    X = fresh[:50].copy()
    assert list(beam.components(X)) == [*beam.labels, "(rest)"]
    for parts in (beam.components(X), beam.contributions(X)):
        assert_allclose(beam.intercept + parts.sum(axis=1), beam.predict(X))
    assert beam.importance().share.sum() == pytest.approx(1, abs=2e-3)
    X.loc[3, "L"] = np.nan
    assert np.isnan(beam.predict(X)).nonzero()[0].tolist() == [3]


def test_the_function_differentiates_in_float32(beam):
    x, f = BEAM.law.at(np.zeros((1, 6))).to_numpy()[0], beam.as_function()
    value, gradient = jax.jit(jax.value_and_grad(f))(x)
    assert value == pytest.approx(beam.predict(x[None])[0], rel=1e-5)
    # The deflection goes as L^3 / E.
    assert_allclose((gradient * x / value)[np.array([2, 5])], [-1, 3], rtol=0.01)


def test_the_chance_of_failure_and_its_indices(beam, fresh):
    exact, found = np.mean(BEAM.function(fresh) > LIMIT), beam.probability(above=LIMIT)
    assert float(found) == pytest.approx(exact, rel=0.05)
    assert 0.8 * exact < found.low < exact < found.high < 1.2 * exact
    assert float(beam.probability(below=LIMIT)) == pytest.approx(1 - float(found))
    assert float(beam.probability(above=LIMIT, X=fresh[:16384])) == pytest.approx(exact, rel=0.1)
    table = beam.sensitivity(above=LIMIT)
    assert table.shapley.sum() == pytest.approx(1, abs=0.02) and table.shapley.idxmax() == "lX"
    assert (table.shapley_low <= table.shapley).all() and "pme" not in table
    assert float(beam.probability(below=-1)) == 0
    with pytest.raises(ValueError, match="almost never"):
        beam.sensitivity(below=-1)
    for bad in ({}, {"above": 1, "below": 2}, {"above": np.nan}, {"below": "1"}):
        with pytest.raises(ValueError, match=r"above|below"):
            beam.probability(**bad)


def test_a_saved_model_gives_the_same(beam, fresh, tmp_path):
    beam.save(tmp_path / "beam")
    for copy in (jhofd.load(tmp_path / "beam"), pickle.loads(pickle.dumps(beam))):
        assert copy.summary() == beam.summary()
        assert copy.components(fresh[:9]).equals(beam.components(fresh[:9]))
        assert copy.sensitivity().equals(beam.sensitivity())
        assert copy.probability(above=LIMIT) == beam.probability(above=LIMIT)
        assert copy.propose(3).equals(beam.propose(3))


def test_a_basis_is_saved_unless_it_is_the_users_own(tmp_path):
    class Own(jhofd.Polynomial):
        pass

    X = BEAM.law.design(60)
    model = jhofd.fit(X, X.L**2, basis=jhofd.Polynomial(3))
    model.save(tmp_path / "model")
    assert_allclose(jhofd.load(tmp_path / "model").predict(X), X.L**2, rtol=1e-3)
    surrogate, expansion = model.surrogate, model.surrogate.expansion
    expansion = replace(expansion, basis=replace(expansion.basis, family=Own(3)))
    with pytest.raises(ValueError, match="pickle"):
        replace(model, surrogate=replace(surrogate, expansion=expansion)).save(tmp_path / "own")


def test_proposed_runs_for_a_limit_lie_near_it(beam):
    runs = beam.propose(10, above=LIMIT)
    assert list(runs) == list(BEAM.names) and not runs.duplicated().any()
    assert np.median(BEAM.function(runs)) == pytest.approx(LIMIT, rel=0.25)


def test_polynomials_take_ishigami_and_are_saved(tmp_path):
    problem = jhofd.problems.ishigami()
    X = problem.law.design(60, seed=1)
    model = jhofd.fit(X, problem.function(X.to_numpy()), reference=problem.law, order=1)
    assert "Surrogate: sparse polynomials" in model.summary()
    assert_allclose(model.sensitivity()[INDICES], problem.sensitivity, atol=3e-3)
    # The interaction lies beyond the order, and still counts in both totals.
    assert_allclose(model.importance().total, problem.sensitivity.total, atol=0.02)
    model.save(tmp_path / "model")
    assert_allclose(jhofd.load(tmp_path / "model").predict(X), model.predict(X), rtol=0)


def test_categories_and_noise():
    law = jhofd.Law({"soil": {"clay": 0.5, "sand": 0.5}, "a": stats.norm(), "n": [1, 2, 3]})
    X = law.design(64, seed=0)
    y = 2 * (X.soil == "sand") * X.a + X.n + 0.3 * np.random.default_rng(0).normal(size=64)
    model, variance = jhofd.fit(X, y, reference=law), 2 + 2 / 3 + 0.09
    exact = np.array([[0, 1], [1, 2], [2 / 3, 2 / 3]]) / variance
    assert_allclose(model.sensitivity()[["first", "total"]], exact, atol=0.06)
    assert model.r2 == pytest.approx(1 - 0.09 / variance, abs=0.03)
    assert law.mismatches(model.propose(20)[:5]) == []


def test_runs_from_another_law_are_noted():
    law = jhofd.Law([stats.uniform()] * 3)
    X = law.design(60) ** [1, 1, 4]
    model = jhofd.fit(X, X.x0 + X.x1, reference=law)
    assert "the runs of x2 do not follow its law" in model.summary()


def test_a_noisy_table_tries_no_other_surrogate(monkeypatch, rng):
    monkeypatch.delattr(kernels, "fit_kernel")
    X = rng.random((60, 3))
    model = jhofd.fit(X, X[:, 0] + X[:, 1] * X[:, 2] + 0.15 * rng.normal(size=60))
    assert model.emulator is None and list(model.components(X)) == model.labels


def test_a_quiet_table_needs_no_law(fresh):
    X = BEAM.law.design(60, seed=0)
    model, new = jhofd.fit(X, BEAM.function(X)), fresh[:1000]
    assert np.corrcoef(model.predict(new), BEAM.function(new))[0, 1] > 0.9995
    assert "declare the law" in model.summary()
    with pytest.raises(ValueError, match="law"):
        model.propose(5)


def test_intervals_shrink_along_the_learning_curve():
    problem = jhofd.problems.piston()
    X = problem.law.design(64)
    curve = jhofd.learning_curve(
        X, problem.function(X), [24, 64], reference=problem.law, bootstrap=20
    )
    assert curve.total_width[64] < curve.total_width[24] / 1.5 and curve.change[64] == 0
    with pytest.raises(ValueError, match="each size"):
        jhofd.learning_curve(X, problem.function(X), [100])


def test_an_output_that_spans_many_decades():
    law = jhofd.Law([stats.uniform()] * 3)
    X, new = law.design(60), law.sample(256)
    model = jhofd.fit(X, np.exp(12 * (X.x0 + X.x1)), reference=law)
    assert_allclose(np.log(model.predict(new)), 12 * (new.x0 + new.x1), atol=0.05)
    assert jhofd.fit(X, X.x0**2 * X.x1 * X.x2, reference=law, surrogate="splines").emulator is None
