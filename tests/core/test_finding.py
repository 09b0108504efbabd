"""Effects that are plainly there are found, though no one atom shows them."""

import numpy as np
import pandas as pd
import pytest
from oracle import by_term, r2_on

import jhofd


def with_partner(rng, n, correlation):
    """Six standard Gaussians, of which the last two correlate."""
    X = rng.standard_normal((n, 6))
    X[:, 5] = correlation * X[:, 4] + np.sqrt(1 - correlation**2) * X[:, 5]
    return X


@pytest.mark.parametrize("correlation", [0.99, 0.9995])
def test_the_difference_of_near_copies(correlation, rng):
    X = with_partner(rng, 4000, correlation)
    y = X[:, 0] + (X[:, 4] - X[:, 5]) / np.sqrt(2 - 2 * correlation) + rng.normal(0, 0.2, 4000)
    model = jhofd.fit(X[:800], y[:800])
    assert r2_on(model, X[800:], y[800:]) == pytest.approx(2 / 2.04, abs=0.005)
    assert model.r2 == pytest.approx(2 / 2.04, abs=0.005)
    assert by_term(model)[4,] + by_term(model)[5,] == pytest.approx(1 / 2.04, abs=0.05)


def test_a_pure_pair_of_correlated_inputs(rng):
    """With u and v the scaled sum and difference, it is a multiple of (1-r) u^2 - (1+r) v^2."""
    r, share, found = 0.85, 0.25, []
    for _ in range(12):
        X = with_partner(rng, 400, r)
        u, v = (X[:, 4] + X[:, 5]) ** 2 / (2 + 2 * r), (X[:, 4] - X[:, 5]) ** 2 / (2 - 2 * r)
        pair = ((1 - r) * u - (1 + r) * v) / (2 * np.sqrt(1 + r**2))
        y = np.sqrt(share) * pair + np.sqrt(1 - share) * rng.standard_normal(400)
        found.append(by_term(jhofd.fit(X, y)).get((4, 5), 0))
    assert np.count_nonzero(found) >= 11
    assert np.mean(found) == pytest.approx(share, abs=0.05)


def test_a_dense_weak_signal_is_predicted_as_well_as_by_the_best_ridge(rng):
    n, p, rows = 260, 48, []
    for _ in range(6):
        X = rng.standard_normal((n + 2000, p))
        y = X @ rng.choice([-1, 1], p) / np.sqrt(p) + rng.standard_normal(len(X))
        model = jhofd.fit(X[:n], y[:n])
        ridge = np.linalg.solve(X[:n].T @ X[:n] + p * np.eye(p), X[:n].T @ y[:n])
        best = 1 - np.mean((y[n:] - X[n:] @ ridge) ** 2) / y[n:].var()
        rows.append([model.r2, r2_on(model, X[n:], y[n:]), best])
    stated, fresh, best = np.mean(rows, 0)
    assert fresh > best - 0.04
    assert stated == pytest.approx(fresh, abs=0.06)


@pytest.mark.parametrize(("n", "p"), [(22, 9), (45, 16)])
def test_a_noiseless_sum_on_few_rows_is_exact(n, p, rng):
    for X in rng.uniform(-1, 1, (5, n + 300, p)):
        y = X @ np.resize([1, -1], p)
        model = jhofd.fit(X[:n], y[:n], surrogate="splines")
        assert sorted(model.terms) == [(i,) for i in range(p)]
        assert r2_on(model, X[n:], y[n:]) > 0.995


def test_curved_effects_of_skewed_inputs_on_few_rows(rng):
    found = []
    for X in rng.lognormal(0, 0.9, (10, 60, 9)):
        model = jhofd.fit(X, (1 / X[:, :4]).sum(1))
        found.append(len({(0,), (1,), (2,), (3,)} & set(model.terms)))
    assert found.count(4) >= 8


class TestManyLabels:
    @pytest.fixture
    def table(self, rng):
        shop, depot = rng.choice(20, (2, 4000), p=np.linspace(3, 1, 20) / 40)
        return pd.DataFrame({"shop": shop, "depot": depot, "price": rng.standard_normal(4000)})

    def fresh_r2(self, table, y):
        X = table.astype({"shop": "category", "depot": "category"})
        model = jhofd.fit(X[:2000], y[:2000])
        return model, r2_on(model, X[2000:], y[2000:])

    def test_a_slope_that_only_the_rarest_have(self, table, rng):
        f = 5 * table["price"] * table["shop"].map({17: 1, 19: -1}).fillna(0)
        y = f + rng.normal(0, 0.4, len(f))
        model, fresh = self.fresh_r2(table, y)
        assert model.labels[0] == "shop:price"
        assert fresh == pytest.approx(1 - (y - f)[2000:].var() / y[2000:].var(), abs=0.02)

    def test_two_categories_that_agree(self, table, rng):
        y = 3 * (table["shop"] == table["depot"]) + rng.normal(0, 0.05, len(table))
        model, fresh = self.fresh_r2(table, y)
        assert by_term(model)[0, 1] > 0.9
        assert fresh > 0.9


def test_noise_that_grows_with_an_input_is_no_effect(rng):
    claimed = [
        jhofd.fit(X, np.exp(-1.1 * X[:, 2]) * rng.standard_normal(900)).S.sum()
        for X in rng.standard_normal((25, 900, 6))
    ]
    assert np.sum(np.array(claimed) > 0.03) <= 1


def test_effects_that_cancel_on_the_data_stay_tame_past_them(rng):
    """Like two channels of a spectrum: y depends on their small difference, through a curve."""

    def draw(level):
        gap = rng.standard_normal(len(level))
        return np.c_[level, level + 0.15 * gap, rng.random(len(level))], gap + 0.3 * gap**2

    X, y = draw(rng.uniform(-2, 2, 1000))
    model = jhofd.fit(X, y + 0.05 * rng.standard_normal(1000))
    assert model.r2 > 0.95
    assert model.structural.sum() > 10
    X, y = draw(rng.uniform(2.2, 2.8, 200))
    assert np.mean((model.predict(X) - y) ** 2) < y.var()
