"""The published algorithm, against the oracle, closed forms and its two theorems."""

import math
from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import oracle
import pytest

import jhofd
from jhofd import Fourier, Polynomial, Splines
from jhofd.core import greedy_hofd
from jhofd.core.bases.families import orthonormalise
from jhofd.core.blocks import pair_tiles, sum_rows
from jhofd.core.hogs import project


def keyed(fit, slots):
    terms = [tuple(i for i in term if i >= 0) for term in fit.terms.tolist()]
    return {term: np.asarray(value) for term, value in zip(terms, slots) if term}


@pytest.fixture
def skewed(rng):
    X = np.exp(0.5 * oracle.correlated(rng, 240, 5, 0.5))
    return X, np.log(X[:, 0]) + X[:, 1] * X[:, 3] + 0.3 * rng.standard_normal(240)


@pytest.mark.parametrize(
    "options", [{}, {"split": 100}, {"memory": 50_000}], ids=["plain", "split", "tiled"]
)
def test_equals_the_oracle(x64, skewed, options):
    X, y = skewed
    fit = greedy_hofd(X, y, basis=Polynomial(3), steps=25, shrinkage=0.6, **options)
    expected, variances = oracle.greedy(X, y, 3, [0.6] * 25, options.get("split"))
    chex.assert_trees_all_close(keyed(fit, fit.components(X).T), expected, atol=1e-8)
    np.testing.assert_allclose(fit.path.variance, variances, atol=1e-10)
    assert (np.diff(fit.path.variance) <= 0).all()


def test_float32_under_jit_and_vmap_promotes_nothing(skewed):
    X, y = (a.astype(np.float32) for a in skewed)

    def predict(y):
        return greedy_hofd(X, y, basis=Polynomial(3), steps=25).predict(X)

    with jax.numpy_dtype_promotion("strict"):
        found = jax.jit(jax.vmap(predict))(np.stack([y, y**2]))
    for target, predicted in zip([skewed[1], skewed[1] ** 2], found):
        parts, _ = oracle.greedy(skewed[0], target, 3, [0.7] * 25)
        np.testing.assert_allclose(predicted, target.mean() + sum(parts.values()), 1e-3, 1e-3)


def test_many_lanes_and_nested_vmaps_match_the_oracle(x64, skewed, rng):
    X, y = skewed
    targets = y + rng.standard_normal((2, 19, len(y)))

    def variances(y):
        return greedy_hofd(X, y, basis=Polynomial(2), steps=6).path.variance

    found = jax.vmap(jax.vmap(variances))(targets)
    expected = [[oracle.greedy(X, y, 2, [0.7] * 6)[1] for y in row] for row in targets]
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_the_fit_has_a_gradient_in_y(x64, skewed):
    """Given its atoms the fit is linear in y, so Euler's identity holds."""
    X, y = skewed

    def first_row(y):
        return greedy_hofd(X, y, basis=Polynomial(2), steps=6).predict(X)[0]

    value, gradient = jax.value_and_grad(first_row)(y)
    assert gradient @ y == pytest.approx(value)


def test_a_schedule_and_an_earlier_stop(x64, skewed):
    X, y = skewed
    schedule = optax.linear_schedule(1.0, 0.1, 25)
    fit = greedy_hofd(X, y, basis=Polynomial(3), steps=25, shrinkage=schedule).at(7)
    expected, _ = oracle.greedy(X, y, 3, [float(schedule(k)) for k in range(7)])
    chex.assert_trees_all_close(keyed(fit, fit.components(X).T), expected, atol=1e-6)


def test_stopping_rules(rng):
    X = rng.standard_normal((240, 5))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * rng.standard_normal(240)
    fit = greedy_hofd(X, y, basis=Polynomial(3), steps=25)
    assert fit.at_log_n(2).stop == math.ceil(2 * math.log(240))
    assert fit.at_best("ebic").stop <= fit.at_best("bic").stop <= fit.at_best("aic").stop
    assert set(keyed(fit.at_best(), range(25))) <= {(0,), (1,), (2,), (1, 2)}
    noise = greedy_hofd(X, rng.standard_normal(240), basis=Polynomial(3), steps=25)
    assert noise.at_best().stop == 0


def test_weights_equal_repeated_rows(x64, skewed, rng):
    X, y = skewed
    counts = rng.integers(0, 3, len(y))
    fit = greedy_hofd(X, y, basis=Polynomial(3), steps=25, weights=counts)
    parts, _ = oracle.greedy(X.repeat(counts, 0), y.repeat(counts), 3, [0.7] * 25)
    found = fit.components(X.repeat(counts, 0)).T
    chex.assert_trees_all_close(keyed(fit, found), parts, atol=1e-8)


def test_product_of_gaussians_has_its_closed_form(rng):
    r, X = 0.6, oracle.correlated(rng, 100_000, 2, 0.6)
    fit = greedy_hofd(X, X[:, 0] * X[:, 1], basis=Polynomial(2), steps=40)
    parts, q = keyed(fit, fit.components(X).T), r / (1 + r**2)
    assert np.std(parts[0,] - q * (X[:, 0] ** 2 - 1)) < 0.02
    assert parts[0, 1].var() == pytest.approx((1 - r**2) ** 2 / (1 + r**2), rel=0.03)
    for lower in (X[:, 0], X[:, 1], X[:, 0] ** 2, X[:, 1] ** 2):
        assert abs(np.corrcoef(parts[0, 1], lower)[0, 1]) < 1e-4
    shares = fit.indices(X)
    assert shares.S.sum() == pytest.approx(1, abs=1e-3)
    assert keyed(fit, shares.correlative)[0,] == pytest.approx(
        2 * (q * r) ** 2 / (1 + r**2), abs=0.01
    )


def test_both_theorems_show(rng):
    """The first atom nears the true one, and the fit at C log n steps nears f."""
    r, errors = 0.5, []
    new = oracle.correlated(rng, 2000, 3, r)
    true_atom = new[:, 0] * new[:, 1] - r - r / (1 + r**2) * (new[:, 0] ** 2 + new[:, 1] ** 2 - 2)

    @jax.vmap
    def run(X, noise):
        fit = greedy_hofd(
            X, X[:, 0] * X[:, 1] + noise, basis=Polynomial(2), steps=40, split=len(X) // 2
        )
        return fit.at_log_n(3).predict(new), fit.terms, fit.components(new)

    for n in (200, 6400):
        X = oracle.correlated(rng, 8 * n, 3, r).reshape(8, n, 3)
        predicted, terms, parts = map(np.asarray, run(X, 0.5 * rng.standard_normal((8, n))))
        atoms = (parts * (terms == [0, 1]).all(-1)[:, None]).sum(-1)
        basis_error = np.mean([1 - np.corrcoef(atom, true_atom)[0, 1] for atom in atoms])
        errors.append([basis_error, np.mean((predicted - new[:, 0] * new[:, 1]) ** 2)])
    assert (np.array(errors[1]) < np.array(errors[0]) / 8).all()


def test_singular_pairs_are_counted_and_harmless(rng):
    x, z = rng.standard_normal((2, 240))
    X = np.c_[x, x, x + 1e-6 * z, z > 0, np.ones(240)]
    fit = greedy_hofd(X, x + x * (z > 0), basis=Polynomial(3), steps=25)
    assert fit.singular_pairs == 3
    assert np.abs(fit.components(X)).max() < 10
    assert fit.path.variance[-1] < 1e-3


@dataclass(frozen=True)
class Kinks:
    def adapt(self, x, weights):
        return weights @ x

    def functions(self, mean, x):
        return jnp.stack([x, jnp.abs(x - mean), 2 * x + 1])


@pytest.mark.parametrize(
    ("family", "kept"), [(Polynomial(12), 12), (Fourier(6), 6), (Splines(9), 9), (Kinks(), 2)]
)
def test_bases_are_orthonormal_on_the_sample(family, kept, rng):
    x, w = rng.gamma(3, size=500).astype("f"), rng.dirichlet(np.ones(500)).astype("f")
    values = np.asarray(jax.jit(lambda x, w: orthonormalise(family, x, w)(x))(x, w), float)
    expected = np.diag(np.arange(len(values)) <= kept)
    np.testing.assert_allclose((values * w) @ values.T, expected, atol=2e-4)


def test_projection_on_dependent_functions(x64, rng):
    lower = rng.standard_normal((50, 3))
    lower, atoms = np.c_[lower, lower[:, 0] - lower[:, 2]], rng.standard_normal((50, 2))
    solved, independent = project(jnp.array(lower.T @ lower), jnp.array(lower.T @ atoms))
    assert independent.tolist() == [True, True, True, False]
    np.testing.assert_allclose(lower @ solved, lower @ np.linalg.lstsq(lower, atoms)[0], atol=1e-12)


@pytest.mark.parametrize(("p", "tiles"), [(2, 1), (7, 3), (10, 4), (23, 7), (5, 5)])
def test_tiles_cover_every_pair(p, tiles):
    met = {frozenset((i, j)) for a, b in zip(*pair_tiles(p, tiles)) for i in a for j in b}
    assert sum(len(pair) == 2 and -1 not in pair for pair in met) == math.comb(p, 2)


def test_float32_sums_stay_accurate_over_millions_of_rows(rng):
    values = rng.uniform(1, 2, 1 << 22).astype("f")
    total = jax.jit(lambda v: sum_rows(jnp.sum, v, 64))(values)
    assert float(total) == pytest.approx(values.sum(dtype=float), rel=2e-7)


@pytest.mark.parametrize(
    "options", [{"steps": 0}, {"shrinkage": 1.5}, {"split": 240}, {"weights": np.ones(3)}]
)
def test_bad_options_are_named(skewed, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        jhofd.core.greedy_hofd(*skewed, **options)
