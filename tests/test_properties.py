"""Random awkward tables: a fit is finite, additive and orthogonal, or a clear error.

JHOFD_CASES sets how many; a few thousand make a stress test.
"""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from oracle import correlated

import jhofd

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
REFUSALS = "too few|constant|more than half|dominate"


def awkward_table(rng):
    n = int(rng.choice([rng.integers(10, 65), rng.integers(257, 321)]))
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


@pytest.mark.parametrize("seed", range(int(os.environ.get("JHOFD_CASES", 40))))
def test_a_fit_is_sound_or_refused(seed):
    X, y, weights = awkward_table(np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*missing values")
        try:
            model = jhofd.fit(X, y, weights=weights)
        except ValueError as error:
            assert any(cause in str(error) for cause in REFUSALS.split("|"))
            return
    kept = X.notna().all(axis=1).to_numpy()
    X, y, w = X[kept], y[kept], weights[kept] / weights[kept].sum()
    scale = np.sqrt(w @ (y - w @ y) ** 2)
    parts = model.components(X).to_numpy() / scale
    assert np.isfinite(model.indices()).all(axis=None)
    assert -0.01 < model.unexplained <= 1
    assert model.r2 <= 1
    np.testing.assert_allclose(
        parts.sum(1), (model.predict(X) - model.intercept) / scale, atol=1e-3
    )
    size = 1 + model.structural.sum()
    np.testing.assert_allclose(w @ parts, 0, atol=1e-3 * size)
    products = (parts.T * w) @ parts
    np.testing.assert_allclose(products.sum(1), model.S, atol=2e-3 * size)
    for k, u in enumerate(model.terms):
        for m, v in enumerate(model.terms):
            assert not set(v) < set(u) or abs(products[k, m]) < 2e-3 * size
    assert model.summary()
