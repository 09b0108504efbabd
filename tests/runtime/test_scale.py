"""Screening, growth and row blocks: none of them may change the answer."""

import numpy as np
import pytest
from oracle import by_term, correlated, distance

import jhofd
from jhofd._runtime import driver as _driver
from jhofd.core import Capacity
from jhofd.core.adaptive import planning as _planning


def test_screened_and_exhaustive_fits_agree(monkeypatch):
    problem = jhofd.problems.sparse(40)
    X, y = problem.sample(0, 1000)
    exhaustive = jhofd.fit(X, y)
    monkeypatch.setitem(_planning.MOST_INPUTS_LISTED, 2, 0)
    screened = jhofd.fit(X, y)
    assert set(screened.terms) == set(exhaustive.terms)
    assert distance(by_term(screened), by_term(exhaustive)) < 0.015


@pytest.fixture
def wide(rng):
    """More inputs than rows, a pair with no main effects, and a strongly correlated pure pair."""
    X, r = rng.standard_normal((500, 640)), 0.9
    X[:, 301] = r * X[:, 300] + np.sqrt(1 - r**2) * X[:, 301]
    pure = X[:, 300] * X[:, 301] - r / (1 + r**2) * (X[:, 300] ** 2 + X[:, 301] ** 2)
    return X, X[:, 5] + X[:, 17] * X[:, 630] + 6 * pure + 0.3 * rng.standard_normal(500)


def test_screening_finds_hidden_pairs(wide):
    model = jhofd.fit(*wide)
    assert set(model.terms) == {(5,), (17, 630), (300, 301), (17,), (630,), (300,), (301,)}
    assert set(model.pair_scores().index[:2]) == {"x17:x630", "x300:x301"}
    assert len(model.summary().splitlines()) < 30


def test_screening_passes_over_excluded_pairs(wide):
    assert (17, 630) not in jhofd.fit(*wide, exclude=[(630, 17)]).terms


def test_triples_are_reached_from_active_inputs(rng):
    X = rng.standard_normal((500, 20))
    y = X[:, 3] + X[:, 8] + X[:, 3] * X[:, 8] * X[:, 15] + 0.3 * rng.standard_normal(500)
    assert [u for u in jhofd.fit(X, y, order=3).terms if len(u) == 3] == [(3, 8, 15)]


@pytest.fixture
def small(rng):
    X = correlated(rng, 1000, 4, 0.5)
    return X, np.abs(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * rng.standard_normal(1000)


def test_outgrown_capacity_grows(small, monkeypatch):
    roomy = jhofd.fit(*small)
    monkeypatch.setattr(_driver, "FIRST_CAPACITY", Capacity(4, 48, 8))
    assert distance(by_term(jhofd.fit(*small)), by_term(roomy)) < 1e-4


def test_streamed_rows_give_the_same_fit(small, monkeypatch):
    whole = jhofd.fit(*small)
    monkeypatch.setattr(_driver, "block_budget", lambda: 4096)
    assert distance(by_term(jhofd.fit(*small)), by_term(whole)) < 1e-3


def test_evaluating_only_the_inputs_in_use_changes_nothing(rng, monkeypatch):
    X, reference = np.split(correlated(rng, 2400, 40, 0.3), [400])
    y = np.sin(X[:, 39]) + X[:, 7] * X[:, 21] + 0.3 * rng.standard_normal(400)
    stored = jhofd.fit(X, y, bootstrap=20)
    monkeypatch.setattr(_driver, "block_budget", lambda: 1 << 15)
    streamed = jhofd.fit(X, y, bootstrap=20)
    assert streamed.terms == stored.terms
    np.testing.assert_allclose(streamed.S, stored.S, atol=1e-4)
    np.testing.assert_allclose(streamed.indices(), stored.indices(), atol=3e-3)

    model = jhofd.fit(X, y, reference=reference, bootstrap=20)
    parts, table = np.asarray(model.components(reference)), model.indices(level=0.999)
    shares = parts.T @ parts.sum(1)
    np.testing.assert_allclose(model.S / model.S.sum(), shares / shares.sum(), atol=1e-4)
    f = np.sin(reference[:, 39]) + reference[:, 7] * reference[:, 21]
    truth = np.cov(np.sin(reference[:, 39]), f)[0, 1] / (f.var() + 0.3**2)
    assert table["low"]["x39"] < truth < table["high"]["x39"] < table["low"]["x39"] + 0.15


def test_many_weak_terms_are_all_kept(rng):
    X = rng.standard_normal((1000, 40))
    model = jhofd.fit(X, 0.3 * X.sum(1) + rng.standard_normal(1000))
    assert sum(len(term) == 1 for term in model.terms) == 40
