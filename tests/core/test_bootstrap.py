from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracle import by_term, correlated

import jhofd
from jhofd._fitting import job as _job
from jhofd._runtime import bootstrap as _bootstrap

N = 1000


def sample(seed, weak=0.0):
    rng = np.random.default_rng(seed)
    X = correlated(rng, N, 4, 0.5)
    return X, X[:, 0] + 0.5 * X[:, 1] + weak * X[:, 3] + rng.standard_normal(N)


@pytest.fixture(scope="module")
def model():
    return jhofd.fit(*sample(0), bootstrap=100, seed=3)


def test_intervals_cover_at_the_width_needed():
    truth = np.array([1.25, 0.5]) / 2.75
    tables = [
        jhofd.fit(*sample(s), bootstrap=100, seed=s).indices().loc[["x0", "x1"]] for s in range(40)
    ]
    low, S, high = (
        np.array([table[column] for table in tables]) for column in ("low", "S", "high")
    )
    assert ((low < truth) & (truth < high)).mean() > 0.87
    np.testing.assert_allclose((high - low).mean(0), 2 * 1.96 * S.std(0), rtol=0.3)


def test_the_estimate_is_that_of_the_plain_fit(model):
    assert by_term(model) == by_term(jhofd.fit(*sample(0)))


def deviations(draws):
    """The draws without the correction for bias, a shift that they all share."""
    return draws - draws.mean()


def test_a_replicate_depends_only_on_the_seed_and_its_number(model, monkeypatch):
    assert not np.allclose(jhofd.fit(*sample(0), bootstrap=100, seed=4).draws(), model.draws())
    monkeypatch.setattr(_bootstrap, "chunk_sizes", lambda *_, **__: (3, 3))
    vmapped = jhofd.fit(*sample(0), bootstrap=20, seed=3)
    pd.testing.assert_frame_equal(
        deviations(vmapped.draws()), deviations(model.draws()[:20]), atol=1e-5
    )


def test_a_borderline_term_shows_its_doubt():
    rates = [jhofd.fit(*sample(s, weak=0.1), bootstrap=100).selection() for s in range(20)]
    assert all(rate["x0"] == 1 for rate in rates)
    assert sum(0.1 < rate.get("x3", 0) < 0.9 for rate in rates) >= 5


def test_sums_take_their_intervals_from_the_same_draws(model):
    draws, group = model.draws(), model.group_indices({"both": [0, 1]}).loc["both"]
    within = draws[[name for name in draws if set(name.split(":")) <= {"x0", "x1"}]].sum(axis=1)
    assert group["high"] - group["low"] == pytest.approx(2 * 1.96 * within.std(), rel=1e-3)
    importance = model.importance().loc["x0"]
    assert importance["main_low"] == pytest.approx(model.indices().loc["x0", "low"])
    shared = sum(draws[name] / len(u) for name in draws if "x0" in (u := name.split(":")))
    assert importance["high"] - importance["low"] == pytest.approx(2 * 1.96 * shared.std(), 1e-3)
    assert model.indices(level=0.5).loc["x0", "low"] > importance["main_low"]


def test_bands_hold_the_true_component(model):
    grid = np.linspace(-2, 2, 21)
    band = model.effect("x0", grid)
    assert ((band["low"] < grid) & (grid < band["high"])).mean() > 0.8
    assert (band["high"] - band["low"]).between(0.05, 0.6).all()


def test_a_reference_narrows_the_intervals(rng):
    X = correlated(rng, N, 4, 0.5)
    y = X[:, 0] + 0.5 * X[:, 1] + 0.05 * rng.standard_normal(N)
    plain = jhofd.fit(X, y, bootstrap=100).indices().loc["x0"]
    informed = jhofd.fit(X, y, bootstrap=100, reference=correlated(rng, 200_000, 4, 0.5))
    row, wide = (informed.indices(level).loc["x0"] for level in (0.95, 0.999))
    assert row["high"] - row["low"] < (plain["high"] - plain["low"]) / 2
    assert wide["low"] < 1.25 / 1.7525 < wide["high"]


def test_failed_replicates_are_counted_and_left_out(model, monkeypatch):
    def spoiled(*arguments):
        draws = _bootstrap.run_bootstrap(*arguments)
        return replace(draws, S=np.where(np.arange(100)[:, None] < 3, np.nan, draws.S))

    monkeypatch.setattr(_job, "run_bootstrap", spoiled)
    other = jhofd.fit(*sample(0), bootstrap=100, seed=3)
    pd.testing.assert_frame_equal(
        deviations(other.draws()), deviations(model.draws()[3:]), atol=1e-6
    )
    assert "3 bootstrap replicates failed" in other.summary()


def test_an_empty_model_can_be_bootstrapped(rng):
    model = jhofd.fit(sample(0)[0], rng.standard_normal(N), bootstrap=100)
    assert model.indices().empty
    assert (model.importance()["share"] == 0).all()
