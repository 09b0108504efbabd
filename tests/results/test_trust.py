"""The stated R^2, the intervals and the notes claim no more than the rows support."""

import numpy as np
import pandas as pd
import pytest
from oracle import by_term, distance, r2_on
from scipy.signal import lfilter

import jhofd

P = 5


def f(X):
    return X[:, 0] + 0.7 * X[:, 1] + np.sin(2 * X[:, 2])


def noisy(rng, n):
    X = rng.standard_normal((n, P))
    return X, f(X) + rng.standard_normal(n)


def covers(model, truth):
    """Whether each of the first inputs has its true main effect inside its interval."""
    table = model.importance()[: len(truth)]
    return (table["main_low"] <= truth) & (truth <= table["main_high"])


def test_a_pasted_table_gives_the_result_of_one_copy(rng):
    X, y = noisy(rng, 300)
    once, thrice = jhofd.fit(X, y), jhofd.fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert set(thrice.terms) == set(once.terms)
    assert distance(by_term(thrice), by_term(once)) < 0.02
    assert thrice.r2 == pytest.approx(once.r2, abs=0.02)
    assert "in 300 independent units" in thrice.summary()
    assert "copies of others" in thrice.summary()


def test_sorting_independent_rows_changes_nothing(rng):
    X, y = noisy(rng, 900)
    for key in (y, X[:, 0]):
        model = jhofd.fit(X[key.argsort()], y[key.argsort()])
        assert model.rows.clusters == 0
        assert distance(by_term(model), by_term(jhofd.fit(X, y))) < 1e-3


def test_repeated_runs_state_the_r2_of_new_points_and_their_pure_noise(rng):
    def simulate(X):
        return f(X) + np.sin(40 * X[:, 3] * X[:, 4]) + 0.2 * rng.standard_normal(len(X))

    gaps, new = [], rng.standard_normal((4000, P))
    for X in rng.standard_normal((8, 90, P)).repeat(10, 1):
        model = jhofd.fit(X, y := simulate(X))
        gaps.append(model.r2 - r2_on(model, new, simulate(new)))
        assert (model.rows.clusters, model.ties) == (90, [])
    assert abs(np.mean(gaps)) < 0.06
    pure = y.reshape(90, 10).var(1, ddof=1).mean() / y.var()
    assert f"pure noise is {pure:.3f}" in model.summary()


def saltelli(rng, blocks, order=1):
    A, B = rng.standard_normal((2, blocks, 1, P))
    from_b = np.vstack([np.zeros(P), *[np.eye(P), 1 - np.eye(P)][:order], np.ones(P)])
    return np.where(from_b, B, A).reshape(-1, P)


@pytest.mark.parametrize("order", [1, 2])
def test_each_saltelli_block_is_one_unit_however_the_rows_are_arranged(order, rng):
    X = rng.permutation(saltelli(rng, 80, order))
    assert jhofd.fit(X, f(X) + rng.standard_normal(len(X))).rows.clusters == 80


def morris(rng, paths):
    """Each path moves the inputs one at a time, by half of a grid of four levels."""
    start, turn = rng.integers(4, size=(paths, 1, P)), rng.random((paths, 1, P)).argsort(-1)
    level = np.where(turn < np.arange(P + 1)[:, None], (start + 2) % 4, start)
    return (level.reshape(-1, P) - 1.5) / np.sqrt(1.25)


@pytest.mark.parametrize("design", [saltelli, morris])
def test_a_designs_intervals_are_as_wide_as_its_blocks_call_for(design, rng):
    models = []
    for seed in range(20):
        X = design(rng, 100)
        y = X[:, 0] + X[:, 1] + 0.5 * rng.standard_normal(len(X))
        models.append(jhofd.fit(X, y, bootstrap=100, seed=seed))
    assert all(90 <= model.rows.clusters <= 100 for model in models)
    assert "follow a design" in models[0].summary()
    assert np.mean([covers(model, np.full(2, 1 / 2.25)) for model in models]) >= 0.85


def wandering(rng, columns):
    return lfilter([0.25], [1, -0.97], rng.standard_normal((columns, 1300)))[:, 300:].T


def test_unrelated_time_series_explain_nothing(rng):
    models = [jhofd.fit(wandering(rng, P), wandering(rng, 1)[:, 0]) for _ in range(10)]
    assert np.mean([len(model.terms) for model in models]) <= 1
    assert np.mean([model.r2 for model in models]) < 0.1
    assert all("serially correlated" in model.summary() for model in models)


def test_a_real_effect_in_time_series_is_kept(rng):
    X = wandering(rng, P)
    model = jhofd.fit(X, 2 * X[:, 3] + wandering(rng, 1)[:, 0])
    assert model.terms[0] == (3,)
    assert model.r2 == pytest.approx(0.8, abs=0.15)


def test_given_clusters_keep_a_sites_luck_from_passing_as_an_effect(rng):
    site, counted = np.arange(900) // 30, []
    for seed in range(10):
        X = rng.standard_normal((900, P))
        X[:, 1:] = rng.standard_normal((30, P - 1))[site] + 0.05 * X[:, 1:]
        y = X[:, 0] + rng.standard_normal(30)[site] + 0.5 * rng.standard_normal(900)
        counted.append(jhofd.fit(X, y, clusters=site.astype(str), bootstrap=100, seed=seed))
    ignored = jhofd.fit(X, y)
    assert ignored.r2 > 0.7
    assert np.mean([model.r2 for model in counted]) == pytest.approx(1 / 2.25, abs=0.07)
    assert np.mean([len(model.terms) for model in counted]) <= 2
    assert np.mean([covers(model, np.array([1 / 2.25])) for model in counted]) >= 0.8
    assert "in 30 independent units" in counted[0].summary()


@pytest.mark.parametrize("slopes", [(1, 0), (0.5, 0.5)], ids=["one is inert", "both act"])
def test_near_copies_have_intervals_that_hold_the_doubt(slopes, rng):
    held, r = [], 0.998
    covariances = np.array([[1, r], [r, 1]]) @ slopes * slopes
    for seed in range(15):
        X = rng.standard_normal((600, P))
        X[:, 1] = r * X[:, 0] + np.sqrt(1 - r**2) * X[:, 1]
        y = X[:, :2] @ slopes + rng.standard_normal(600)
        model = jhofd.fit(X, y, bootstrap=100, seed=seed)
        held.append(covers(model, covariances / (covariances.sum() + 1)))
        assert (model.importance()["main_high"][:2] > 0).all()
    assert np.mean(held) >= 0.83
    assert "Near ties: x0, x1" in jhofd.fit(X, y).summary()


def test_rounded_percentages_are_tied_and_a_rerun_sample_is_not(rng):
    shares = np.round(100 * rng.dirichlet([3, 2, 4], 600))
    y = shares[:, 0] - shares[:, 2] + rng.normal(0, 3, 600)
    assert jhofd.fit(shares, y).ties == [(0, 1, 2)]
    X = np.c_[np.tile(rng.random((200, 3)), (3, 1)), np.repeat([0, 1, 2], 200)]
    assert jhofd.fit(X, X.sum(1) + rng.normal(0, 0.3, 600)).ties == []


class TestFailureCodes:
    @pytest.fixture
    def runs(self, rng):
        X, y = noisy(rng, 600)
        return X, y, np.where(np.isin(np.arange(600), [41, 350]), -999, y)

    def test_a_code_is_refused_with_its_rows_and_the_remedy(self, runs):
        X, _, coded = runs
        X[coded == -999, 4] = -999
        with pytest.raises(ValueError, match=r"-999 in rows 41, 350 .* set it to NaN"):
            jhofd.fit(X, coded)

    def test_among_several_outputs_only_the_coded_one_is_set_aside(self, runs):
        X, y, coded = runs
        models = jhofd.fit(X, pd.DataFrame({"coded": coded, "sound": y}))
        assert models["coded"].terms == []
        assert distance(by_term(models["sound"]), by_term(jhofd.fit(X, y))) < 1e-3
        assert "coded: This output was set aside: the value -999" in models.summary()

    def test_a_few_rows_that_hold_most_of_the_variance_are_named(self, runs):
        X, y, _ = runs
        assert "no interval is safe" not in jhofd.fit(X, y).summary()
        y[77] = 60
        assert "lies in row 77, so another sample" in jhofd.fit(X, y).summary()


def test_predictions_past_the_data_level_out_within_one_range_of_the_output(rng):
    """A cliff in the last few rows gives the steepest end."""
    X = rng.random((600, P))
    y = X[:, 0] + np.sin(25 * X[:, 0]) - 3 * (X[:, 0] > 0.985) + rng.normal(0, 0.2, 600)
    later = X[:50].copy()
    later[:, 0] = np.geomspace(1, 100, 50)
    predicted = jhofd.fit(X, y).predict(later)
    assert y.min() - np.ptp(y) < predicted.min() <= predicted.max() < y.max() + np.ptp(y)
    assert np.ptp(predicted[10:]) < 1e-3


def test_a_grid_claims_a_continuous_reference_only_if_its_levels_resolve_the_function(rng):
    X, reference = rng.choice([-1, 0, 1], (600, 3)), rng.uniform(-1, 1, (2000, 3))
    noise = rng.normal(0, 0.02, 600)
    wavy = jhofd.fit(X, np.cos(3 * np.pi * X[:, 0]) + X[:, 1] + noise, reference=reference)
    assert wavy.r2 < 0.8
    assert "between the few levels at which these were run: x0." in wavy.summary()
    straight = jhofd.fit(X, X[:, 0] + X[:, 1] + noise, reference=reference)
    assert straight.r2 == pytest.approx(1, abs=0.01)


def test_a_poor_fit_names_a_higher_order_only_if_the_residuals_show_one(rng):
    X, y = noisy(rng, 900)
    assert "try order=3" not in jhofd.fit(X, y).summary()
    assert "try order=3" in jhofd.fit(X, y + 2 * np.sign(X[:, :3].prod(1))).summary()


@pytest.mark.parametrize("sites", [10, 30])
def test_inputs_that_are_constant_within_a_site_take_no_credit_for_its_own_effect(sites, rng):
    site, X = np.arange(700) % sites, rng.random((700, 5))
    X[:, 3:] = rng.random((sites, 2))[site]
    y = 3 * X[:, 0] + rng.standard_normal(sites)[site] + 0.1 * rng.standard_normal(700)
    model = jhofd.fit(X, y, clusters=site)
    assert model.terms == [(0,)]
    assert model.r2 < 1.1 * np.var(3 * X[:, 0]) / y.var()


def test_a_strong_term_is_selected_despite_a_correlated_rival_and_uneven_noise(rng):
    X = rng.standard_normal((1000, 4))
    X[:, 1] = 0.9 * X[:, 0] + 0.44 * X[:, 1]
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * np.exp(X[:, 0] / 2) * rng.standard_normal(1000)
    assert (jhofd.fit(X, y, bootstrap=100).indices().selected[["x0", "x1"]] > 0.95).all()
