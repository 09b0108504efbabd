"""The kernel and the polynomials, against float64 NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jhofd.core.surrogates import chaos, evidence
from jhofd.core.surrogates.transforms import Logit, Power


def test_the_posterior_and_its_gradient(x64, rng):
    n, size = 12, 16
    T, log_y, used = rng.normal(size=(3, size)), rng.normal(size=size), 1.0 * (np.arange(size) < n)
    T[1] = T[1] > 0
    runs = evidence.Runs(T, 2, np.arange(3) == 1, np.array([0.3, 0, 0]), log_y, used)
    deviations = rng.normal(size=evidence.SHARED + 3 * evidence.OWN) / 2
    condition = jax.jit(evidence.condition)
    found, gradient = jax.device_get(condition(deviations, runs))

    K, f = np.ones((n, n)), found.factors
    for i, u in enumerate([np.expm1(f.bend[0] * T[0, :n]) / f.bend[0], T[1, :n]]):
        c = f.smoothness[i]
        r = np.sqrt(c**2 + (1 + c) * ((u[:, None] - u) / f.length[i]) ** 2)
        K *= 1 - f.weight[i] + f.weight[i] * (1 + r) * np.exp(c - r) / (1 + c)
    z = np.expm1(found.power * log_y[:n]) / found.power - found.mean
    K += found.nugget * np.eye(n)
    assert_allclose(found.coefficients[:n], np.linalg.solve(K, z), rtol=1e-7)
    assert found.left_out[0] == pytest.approx(z[0] - K[0, 1:] @ np.linalg.solve(K[1:, 1:], z[1:]))

    def loss(step):
        return condition(deviations + step, runs)[0].loss

    slopes = [(loss(step) - loss(-step)) / 2e-3 for step in 1e-3 * np.eye(len(deviations))]
    assert_allclose(gradient, slopes, atol=1e-3)


def test_selection_finds_a_sparse_sum_and_predicts_the_rows_held_out(x64, rng):
    atoms = np.vstack([np.ones(40), rng.normal(size=(199, 40))])
    y = 2 + 3 * atoms[17] - atoms[90] + 0.1 * atoms[150]
    select = jax.jit(chaos.select, static_argnums=0)
    path = jax.device_get(select(4, atoms, np.zeros(200), y, 1.0 * (np.arange(40) < 30)))
    assert path.atom.atom.tolist() == [0, 17, 90, 150]
    assert_allclose(path.step @ path.atom.recipe, [2, 3, -1, 0.1])
    assert_allclose(path.step @ path.atom.values, y)


@pytest.mark.parametrize("power", [0.0, 1e-6, 0.5, 1.0, 2.0])
def test_a_transform_inverts(power):
    scale, y = Power(3.0, -2.0, power), np.array([-40.0, 0, 2.9])
    assert_allclose(scale.inverse(scale.forward(y)), y, atol=1e-7)
    assert np.isfinite(scale.inverse(np.array([-1e300, 1e300]))).all()


def test_a_power_of_one_and_the_logit_hold_everywhere():
    assert_allclose(Power(0.0, 1.0, 1.0).inverse(np.array([-5.0, -1, 2])), [-4, 0, 3], atol=1e-12)
    assert_allclose(Logit().inverse(np.array([-1e4, np.log(3), 1e4])), [0, 0.75, 1])
