"""The default estimator against exact indices. Most problems share one shape, to compile once."""

import numpy as np
import pandas as pd
import pytest
from oracle import by_term, correlated, distance

import jhofd
from jhofd import problems

N = 1000


@pytest.mark.parametrize(
    "problem",
    [problems.ishigami(), problems.ishigami(0.5), problems.li_rabitz()],
    ids=["ishigami", "ishigami-dependent", "li-rabitz"],
)
def test_a_reference_gives_the_exact_indices(problem):
    X, y = problem.sample(0, N)
    reference = problem.sample(1, 200_000)[0]
    model = jhofd.fit(X, y, reference=reference)
    assert distance(by_term(model), problem.indices) < 0.012
    assert distance(by_term(jhofd.fit(X, y)), problem.indices) < 0.12
    parts = dict(zip(model.terms, model.components(reference).to_numpy().T))
    for term, part in parts.items():
        assert abs(part.mean()) < 1e-4 * np.std(y)
        for i in term if len(term) == 2 else ():
            assert abs(np.mean(part * parts[i,])) < 1e-5 * np.var(y)


def test_linear_model_has_its_closed_form_and_a_negative_index(rng):
    X, b = correlated(rng, N, 4, 0.6), np.array([2.0, -0.6, 1.0, 0.0])
    model, C = jhofd.fit(X, X @ b), np.cov(X.T)
    assert sorted(model.terms) == [(0,), (1,), (2,)]
    for (i,), row in zip(model.terms, model.indices().itertuples()):
        assert pytest.approx(b[i] * (C @ b)[i] / (b @ C @ b), abs=1e-3) == row.S
        assert row.structural == pytest.approx(b[i] ** 2 * C[i, i] / (b @ C @ b), abs=1e-3)
    assert by_term(model)[1,] < -0.1


def test_indices_are_the_covariances_of_the_components(rng):
    X = correlated(rng, N, 4, 0.5)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * rng.standard_normal(N)
    model = jhofd.fit(X, y)
    covariance = np.cov(model.components(X).T) / y.var(ddof=1)
    np.testing.assert_allclose(model.indices()["S"], covariance.sum(1), atol=1e-5)
    np.testing.assert_allclose(model.indices()["structural"], covariance.diagonal(), atol=1e-5)
    importance, S = model.importance()[["main", "total", "share"]], by_term(model)
    assert importance.loc["x1"].tolist() == pytest.approx(
        [S[1,], S[1,] + S[1, 2], S[1,] + S[1, 2] / 2]
    )
    assert importance.loc["x3"].tolist() == [0, 0, 0]
    assert importance["share"].sum() == pytest.approx(1 - model.unexplained)


def test_fast_waves_on_a_gaussian_input(rng):
    X = correlated(rng, N, 4, 0.5)
    model = jhofd.fit(X, np.sin(2 * np.pi * X[:, 0]) + 0.2 * rng.standard_normal(N))
    grid = np.linspace(-1.5, 1.5, 200)
    assert by_term(model)[0,] == pytest.approx(0.5 / 0.54, abs=0.015)
    assert np.std(model.effect(0, grid)["value"] - np.sin(2 * np.pi * grid)) < 0.06


def test_heavy_tails_and_outliers_leave_the_fit_tame(rng):
    X = np.exp(2 * correlated(rng, N, 4, 0.5))
    X[0, 1] = 1e12
    y = np.log(X[:, 0]) + 4 / (1 + X[:, 1]) + 0.3 * rng.standard_normal(N)
    model = jhofd.fit(X, y)
    new = np.exp(2 * correlated(rng, 5000, 4, 0.5))
    assert np.std(model.predict(new) - np.log(new[:, 0]) - 4 / (1 + new[:, 1])) < 0.2
    assert np.abs(model.predict(np.full((1, 4), 1e300))).max() < 100


@pytest.mark.parametrize("noise", ["gaussian", "heavy", "uneven"])
def test_pure_noise_gives_an_empty_model(noise, rng):
    models = []
    for _ in range(20):
        X, y = correlated(rng, N, 4, 0.5), rng.standard_normal(N)
        y = {"gaussian": y, "heavy": rng.standard_t(3, N), "uneven": y * np.exp(0.7 * X[:, 0])}[
            noise
        ]
        models.append(jhofd.fit(X, y))
    empty = [model for model in models if not model.terms]
    assert len(empty) >= 17
    assert "empty" in empty[0].summary()
    assert empty[0].indices().shape == (0, 3)
    assert empty[0].components(X).shape == (N, 0)
    assert np.ptp(empty[0].predict(X)) == 0


@pytest.mark.parametrize(("n", "slack"), [(50, 0.06), (N, 0.01)])
def test_the_stated_r2_matches_held_out_rows(n, slack, rng):
    gaps = []
    for _ in range(40):
        X = correlated(rng, n + 3000, 4, 0.4)
        y = (
            X[:, 0]
            + np.cos(2 * X[:, 1])
            + 0.5 * X[:, 0] * X[:, 2]
            + 0.5 * rng.standard_normal(len(X))
        )
        model = jhofd.fit(X[:n], y[:n])
        error = np.mean((model.predict(X[n:]) - y[n:]) ** 2)
        gaps.append(error / y[:n].var() - (1 - model.r2))
    assert abs(np.mean(gaps)) < slack


def test_columns_that_share_an_outlier_are_not_copies(rng):
    X = correlated(rng, N, 4, 0.3)
    y = X[:, 0] + 0.1 * rng.standard_normal(N)
    X[0, :2] = 1e12
    model = jhofd.fit(X, y)
    assert by_term(model)[0,] == pytest.approx(0.99, abs=0.01)
    assert not model.ties


def test_uneven_noise_brings_few_false_pairs(rng):
    false = 0
    for _ in range(15):
        X = correlated(rng, N, 4, 0.4)
        noise = 0.3 * np.exp(0.8 * X[:, 3]) * rng.standard_normal(N)
        pairs = {u for u in jhofd.fit(X, X[:, 0] * X[:, 1] + noise).terms if len(u) == 2}
        assert (0, 1) in pairs
        false += len(pairs) - 1
    assert false <= 5


@pytest.mark.parametrize("n", [20, 50])
def test_few_rows_leave_the_components_tame(n, rng):
    new = correlated(rng, 2000, 4, 0.4)
    for _ in range(40):
        X = correlated(rng, n, 4, 0.4)
        y = np.sin(X[:, 0]) + 0.7 * X[:, 1] + 0.6 * X[:, 2] * X[:, 3] + 0.2 * rng.normal(size=n)
        assert jhofd.fit(X, y).components(new).var().sum() < 8


def test_categories_interact_with_every_kind(rng):
    colour, size = rng.choice(["red", "green", "blue"], N), rng.choice(list("abcde"), N)
    X = pd.DataFrame(
        {
            "colour": colour,
            "size": pd.Categorical(size),
            "on": rng.random(N) < 0.5,
            "x": rng.normal(size=N),
        }
    )

    def f(X):
        red, small = X["colour"] == "red", X["size"].isin(["a", "d"])
        return 2.0 * (red & small) + np.where(red, 1, -1) * X["x"] + X["on"] * X["x"] ** 2

    model = jhofd.fit(X, f(X) + 0.1 * rng.standard_normal(N))
    assert {u for u in model.terms if len(u) == 2} == {(0, 1), (0, 3), (2, 3)}
    assert np.std(model.predict(X[X.columns[::-1]]) - f(X)) < 0.04
    pure = model.components(X)["colour:size"]
    assert pure.groupby(colour).mean().abs().max() < 1e-4
    assert pure.groupby(size).mean().abs().max() < 1e-4
    with pytest.warns(UserWarning, match="'pink'"):
        unseen = model.predict(X.assign(colour="pink"))
    shares = X["colour"].value_counts(normalize=True)
    average = sum(share * model.predict(X.assign(colour=c)) for c, share in shares.items())
    np.testing.assert_allclose(unseen, average, atol=1e-3)


def test_triple_product_of_independent_inputs(rng):
    X = rng.uniform(-1, 1, (N, 4))
    y = 3 * X[:, :3].prod(1) + X[:, 3]
    model = jhofd.fit(X, y, order=3, reference=rng.uniform(-1, 1, (200_000, 4)))
    assert distance(by_term(model), {(0, 1, 2): 0.5, (3,): 0.5}) < 0.01


def test_a_heavy_tailed_triple_keeps_its_variance_without_a_reference(rng):
    found = []
    for X in rng.standard_normal((8, N, 4)):
        triple = X[:, :3].prod(1)
        y = triple + X[:, 3]
        on_sample = np.cov(triple, y)[0, 1] / y.var()
        found.append(by_term(jhofd.fit(X, y, order=3))[0, 1, 2] / on_sample)
    # Orthogonality to the lower functions that are always used costs about an eighth.
    assert np.median(found) > 0.85


def test_triple_product_of_correlated_gaussians(rng):
    """It is odd, so its lower parts are in x_i, the Hermite cubic of x_i, and x_i^2 x_j."""
    X, reference = correlated(rng, N, 4, 0.5), correlated(rng, 200_000, 4, 0.5)
    model = jhofd.fit(X, X[:, :3].prod(1), order=3, reference=reference)
    x, f = reference.T, reference[:, :3].prod(1)
    lower = np.array([x[i] ** 2 * x[j] for i in range(3) for j in range(3)] + list(x[:3])).T
    pure = f - lower @ np.linalg.lstsq(lower, f)[0]
    assert by_term(model)[0, 1, 2] == pytest.approx(pure.var() / f.var(), abs=0.01)
    assert model.unexplained == pytest.approx(0, abs=1e-3)
    parts = model.components(reference).corr()["x0:x1:x2"]
    assert parts[["x0", "x1", "x2", "x0:x1", "x0:x2", "x1:x2"]].abs().max() < 2e-3


def test_weights_move_the_indices_to_the_target_law(rng):
    X = rng.normal(0, [1.5, 1, 1, 1], (N, 4))
    weights = np.exp(-(X[:, 0] ** 2) * (1 - 1 / 1.5**2) / 2)
    y = X[:, 0] + X[:, 1]
    C = np.cov(X[:, :2].T, aweights=weights)
    model = jhofd.fit(X, y, weights=weights)
    assert by_term(model)[0,] == pytest.approx(C[0].sum() / C.sum(), abs=1e-3)
    assert by_term(model)[0,] == pytest.approx(0.5, abs=0.05)
    assert model.rows.effective == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_float64(x64, rng):
    X = correlated(rng, 64, 2, 0.5)
    model = jhofd.fit(X, X[:, 0] * X[:, 1])
    assert model.S.dtype == np.float64
    assert abs(model.components(X).corr().loc["x0:x1", "x0"]) < 1e-9
