"""Seeded tables: a fit is finite, additive and orthogonal, or is refused for a cause that holds.

JHOFD_CASES sets how many awkward tables there are, and half as many mix the features. A thousand
make a stress test.
"""

import os
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import by_term, correlated, r2_on
from scipy import special, stats

import jhofd

CASES = int(os.environ.get("JHOFD_CASES", 32))

COLUMNS = [
    lambda z, rng: z,
    lambda z, rng: (
        z * 10.0 ** rng.integers(-30, 30) + 10.0 ** rng.integers(-30, 8) * (rng.random() < 0.3)
    ),
    lambda z, rng: np.exp(rng.uniform(0.5, 6) * z),
    lambda z, rng: z / rng.standard_normal(len(z)),
    lambda z, rng: np.round(z * rng.uniform(0.3, 4)),
    lambda z, rng: np.maximum(z - rng.uniform(-1, 2.5), 0),
    lambda z, rng: z * 10.0 ** -rng.uniform(0, 8) + (z > 0),
    lambda z, rng: np.where(np.arange(len(z)) == 0, 10.0 ** rng.integers(2, 20), z),
    lambda z, rng: np.where(rng.random(len(z)) < 0.1, np.nan, z),
    lambda z, rng: z > rng.uniform(-2, 2),
    lambda z, rng: np.array(list("abcdef"))[np.digitize(z, np.sort(rng.normal(size=5)))],
    lambda z, rng: np.ones(len(z)),
]


@pytest.fixture(autouse=True)
def warnings_are_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*missing values")
        yield


def assert_sound(model, X, w, variance=None):
    """On the rows X and weights w that the model was decomposed on."""
    w, table = w / w.sum(), model.components(X)
    scale = model.surrogate.scale * model.relative_variance**0.5
    assert variance is None or scale**2 == pytest.approx(variance, rel=1e-3)
    assert np.isfinite(model.indices()).all(axis=None)
    assert -0.01 < model.unexplained <= 1
    assert model.r2 <= 1
    assert_allclose(
        table.sum(axis=1) / scale, (model.predict(X) - model.intercept) / scale, 1e-4, 1e-3
    )
    parts, size = table[model.labels].to_numpy() / scale, 1 + model.structural.sum()
    assert_allclose(w @ parts, 0, atol=1e-3 * size)
    products = (parts.T * w) @ parts
    assert_allclose(products.sum(1), model.S, atol=2e-3 * size)
    for k, u in enumerate(model.terms):
        for m, v in enumerate(model.terms):
            assert not set(v) < set(u) or abs(products[k, m]) < 2e-3 * size
    assert model.summary()


def awkward_table(rng):
    n = int(rng.choice([rng.integers(10, 65), rng.integers(65, 193)]))
    Z = correlated(rng, n, 4, rng.choice([-0.3, 0, 0.6, 0.99, 1 - 1e-9]))
    if rng.random() < 0.2:
        Z[:, 2] = Z[:, 0] - 2 * Z[:, 1]
    X = pd.DataFrame({f"c{i}": rng.choice(COLUMNS)(z, rng) for i, z in enumerate(Z.T)})
    pieces = np.array(
        [
            Z[:, 0],
            np.sin(3 * Z[:, 1]),
            Z[:, 0] * Z[:, 2],
            Z[:, 3] > 1,
            np.exp(2 * Z[:, 1] * Z[:, 3]),
        ]
    )
    y = (rng.normal(size=5) * (rng.random(5) < [0.6, 0.5, 0.6, 0.3, 0.1])) @ pieces
    y = y + rng.choice([0, 1e-3, 0.3, 3]) * rng.standard_t(rng.choice([2, 30]), n)
    weights = rng.lognormal(0, 1, n) if rng.random() < 0.2 else np.ones(n)
    return X, y * 10.0 ** rng.integers(-20, 20), weights


def cause_of_refusal(X, y, w):
    """Words from the error that these usable rows call for, or None if they must be fitted."""
    if len(y) < 10:
        return "too few"
    if w.sum() ** 2 / (w @ w) < 10 - 1e-6:
        return "a few weights dominate"
    if not np.ptp(y):
        return "y is constant"
    if (X.nunique(dropna=False) == 1).all():
        return "every input is constant"
    *rest, extreme = y[np.argsort(abs(y))]
    if len(set(rest)) >= 8 and abs(extreme - rest).min() > 10 * np.ptp(rest):
        square = w * (y - np.average(y, weights=w)) ** 2
        if square.max() / (1 - w[y == extreme].sum() / w.sum()) > 0.9 * square.sum():
            return "holds nearly all the variance"
    return None


@pytest.mark.parametrize("seed", range(CASES))
def test_an_awkward_table_is_fitted_soundly_unless_it_calls_for_a_refusal(seed):
    X, y, weights = awkward_table(np.random.default_rng(seed))
    complete = X.notna().all(axis=1).to_numpy()
    used = complete | (np.mean(~complete) >= 0.05)
    if cause := cause_of_refusal(X[used], y[used], weights[used]):
        with pytest.raises(ValueError, match=cause):
            jhofd.fit(X, y, weights=weights)
    else:
        model = jhofd.fit(X, y, weights=weights)
        assert model.rows.used == used.sum()
        variance = np.cov(y[used], aweights=weights[used], bias=True)
        assert_sound(model, X[used], weights[used], None if model.link else variance)


class Features(NamedTuple):
    """Those that call for other compiled programs come first, so that sorting groups the cases."""

    inputs: str
    measure: str
    clusters: str
    output: str
    weights: bool
    bootstrap: int
    several: bool
    surrogate: str


CHOICES = Features(
    inputs=("numeric", "numeric", "categories", "gaps"),
    measure=("rows", "rows", "reference", "law"),
    clusters=("none", "none", "given", "copies"),
    output=("noisy", "quiet", "polynomial", "quiet", "positive", "yes-or-no", "count", "amount"),
    weights=(False, True),
    bootstrap=(0, 20),
    several=(False, True),
    surrogate=("auto", "auto", "auto", "splines"),
)
OUTPUTS = {
    "noisy": lambda f, rng: f + 0.5 * rng.standard_normal(len(f)),
    "quiet": lambda f, rng: f + np.sin(f) / 2,
    "polynomial": lambda f, rng: f + f**2 / 10,
    "positive": lambda f, rng: np.exp(f / 2),
    "yes-or-no": lambda f, rng: rng.random(len(f)) < special.expit(2 * f),
    "count": lambda f, rng: rng.poisson(np.exp(f / 2)),
    "amount": lambda f, rng: rng.gamma(4, np.exp(f / 2)),
}


def mixes(count):
    """Sobol' points pick the features, so that even a few cases pair nearly all of them."""
    points = stats.qmc.Sobol(len(CHOICES), seed=0).random_base2(count.bit_length())[:count]
    picked = (Features(*(own[int(len(own) * u)] for own, u in zip(CHOICES, at))) for at in points)
    return [
        pytest.param(mix, seed, id="-".join(map(str, (seed, *mix))))
        for seed, mix in sorted(enumerate(picked), key=lambda case: case[1])
    ]


def mixed_problem(mix, rng):
    """A law, and the function that draws a table and its output from it."""
    marginals = {"a": stats.uniform(-2, 4), "b": stats.norm(), "c": stats.lognorm(0.4)}
    if mix.inputs != "numeric":
        marginals["kind"] = ["oak", "ash", "elm"]
    law = jhofd.Law(marginals, {("a", "b"): rng.uniform(-0.2, 0.7)})
    slope, pair = rng.uniform(0, 0.6, 2)

    def draw(n):
        X = law.at(rng.multivariate_normal([0] * len(marginals), law.correlation, n))
        f = 1.3 * X["a"] + slope * X["b"] + pair * X["a"] * (X["c"] - 1)
        f += X["kind"] == "oak" if "kind" in X else 0
        if mix.inputs == "gaps":
            X[["c", "kind"]] = X[["c", "kind"]].mask(rng.random((n, 2)) < 0.15)
        return X, OUTPUTS[mix.output](f.to_numpy(), rng).astype(float)

    return law, draw


@pytest.mark.parametrize(("mix", "seed"), mixes(CASES // 2))
def test_every_feature_works_with_every_other(mix, seed, tmp_path):
    rng = np.random.default_rng(seed)
    law, draw = mixed_problem(mix, rng)
    n = int(rng.integers(120, 193))
    (X, y), (new, new_y) = draw(n), draw(1000)
    if mix.clusters == "copies":
        copied = np.arange(n) % (2 * n // 3)
        X, y = X.iloc[copied].reset_index(drop=True), y[copied]
    weights = rng.uniform(0.5, 2, n) if mix.weights else np.ones(n)
    result = jhofd.fit(
        X,
        {"y": y, "other": X["b"] + rng.standard_normal(n)} if mix.several else y,
        reference={"rows": None, "reference": new, "law": law}[mix.measure],
        weights=weights if mix.weights else None,
        clusters=np.arange(n) // 3 if mix.clusters == "given" else None,
        bootstrap=mix.bootstrap,
        surrogate=mix.surrogate,
        seed=seed,
    )
    model = result["y"] if mix.several else result

    rows = X if mix.measure == "rows" else new if mix.measure == "reference" else law.sample(2**14)
    assert_sound(model, rows, weights if rows is X else np.ones(len(rows)))
    assert bool(model.rows.clusters) == (mix.clusters != "none")
    assert max(by_term(model), key=by_term(model).get) == (0,)
    assert r2_on(model, new, new_y) > min(0.3, model.r2 - 0.3)

    effects = model.sensitivity()
    assert np.isfinite(effects).all(axis=None)
    assert effects["shapley"].idxmax() == "a"
    explained = model.S.sum() + (model.rest.S if model.rest else 0)
    assert effects["shapley"].sum() == pytest.approx(explained, abs=0.01)
    limit = np.quantile(new_y, 0.7)
    limit = {"yes-or-no": 0.5, "count": limit // 1 + 0.5}.get(mix.output, limit)
    assert float(model.probability(above=limit)) == pytest.approx(np.mean(new_y > limit), abs=0.2)
    if mix.bootstrap:
        assert len(model.draws()) == mix.bootstrap
        assert 0 < model.indices().eval("high - low")["a"] < 0.9
        assert 0 < effects.eval("shapley_high - shapley_low")["a"] < 0.9

    result.save(tmp_path / "model.jhofd")
    loaded = jhofd.load(tmp_path / "model.jhofd")
    assert loaded.summary() == result.summary()
    assert_allclose(loaded.predict(new), result.predict(new), rtol=1e-6)
    pd.testing.assert_frame_equal(loaded.indices(), result.indices())
    pd.testing.assert_frame_equal(loaded.sensitivity(), result.sensitivity())
