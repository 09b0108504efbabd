"""The refit's parts against float64 NumPy: marginal likelihoods in the n x n dual, and refits."""

import itertools
import math
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import correlated

from jhofd import Config, Polynomial
from jhofd.core.adaptive.regression.links import Target, first_working
from jhofd.core.adaptive.regression.posterior import noise_variance, solve
from jhofd.core.adaptive.regression.priors import prior_learner
from jhofd.core.adaptive.regression.selection import thresholds, weigh
from jhofd.core.adaptive.regression.validation import validate
from jhofd.core.bases.families import orthonormalise
from jhofd.core.dictionary.sample import Moments, Sample
from jhofd.core.dictionary.terms import Atoms

pytestmark = pytest.mark.usefixtures("x64", "unoptimised")

N, NOISE, RIDGE = 60, 0.4, 1e-13
EVEN = np.full(N, 1 / N)
TERMS = np.array([[0, -1], [1, -1], [0, 1], [-1, -1]], np.int32)
OWNER = np.array([0, 0, 0, 1, 1, -1, 2, 2], np.int32)
INDEX = np.array([[1, 0], [2, 0], [3, 0], [1, 0], [2, 0], [3, 0], [1, 1], [2, 1]], np.int32)
ATOMS = Atoms(TERMS[OWNER].clip(0), INDEX, OWNER, np.zeros_like(OWNER))
USED = OWNER >= 0
VARIANCE = np.array([1.0, 0.2, 0.003, 0.5, 0.01, 1.0, 0.1, 0.02])


def moments_of(D, y, w):
    joint = np.cov(np.c_[D, y].T, aweights=w, bias=True)
    return Moments(w @ D, joint[:-1, :-1], joint[-1, :-1], w @ y, joint[-1, -1])


def posterior(D, y, w=EVEN, size=N):
    return jax.jit(solve)(ATOMS, moments_of(D, y, w), np.log(VARIANCE), 1.0 * size, NOISE, RIDGE)


def log_likelihood(D, y, variance):
    """Of y, up to a constant, once coefficients of this prior variance are integrated out."""
    D, y = D - D.mean(0), y - y.mean()
    K = (D * variance) @ D.T + NOISE * np.eye(len(y))
    return -(np.linalg.slogdet(K)[1] + y @ np.linalg.solve(K, y)) / 2


@pytest.fixture
def design(rng):
    D = correlated(rng, N, len(OWNER), 0.5) + 0.3
    return D, 0.7 * D[:, 0] - 0.4 * D[:, 1] + 0.3 * D[:, 6] + NOISE**0.5 * rng.standard_normal(N)


def test_the_posterior_is_that_of_a_gaussian_process(design, rng):
    (D, y), w, size = design, rng.dirichlet(np.full(N, 3)), 45
    model = posterior(D, y, w, size)
    A, prior = D - w @ D, np.diag(VARIANCE * USED)
    gain = prior @ A.T @ np.linalg.inv(A @ prior @ A.T + np.diag(NOISE / (size * w)))
    assert_allclose(model.coefficients, gain @ (y - w @ y), atol=1e-10)
    assert_allclose(NOISE / size * model.solve(np.eye(8)), prior - gain @ A @ prior, atol=1e-10)
    assert_allclose(model.determined, (gain @ A).diagonal(), atol=1e-10)


def test_the_noise_is_the_residual_variance_for_each_degree_of_freedom_left(design):
    D, y = design
    A = D - D.mean(0)
    signal = (A * VARIANCE * USED) @ A.T
    hat = 1 / N + signal @ np.linalg.inv(signal + NOISE * np.eye(N))
    spent = hat.trace() / N
    found = jax.jit(noise_variance)(posterior(D, y), moments_of(D, y, EVEN), N)
    assert found == pytest.approx(np.mean((y - hat @ y) ** 2) / (1 - spent - spent**2))


@pytest.mark.parametrize("sharpness", [1.0, Config().sharpness])
def test_the_priors_of_orthogonal_atoms_average_the_grid_by_marginal_likelihood(sharpness, rng):
    config = Config(sharpness=sharpness, levels=(-4.0, 14.0, 1.25))
    D = np.linalg.qr(np.c_[np.ones(N), rng.standard_normal((N, 8))])[0][:, 1:]
    D *= np.sqrt(N) * rng.uniform(0.5, 1.5, 8)
    y = D @ [1, 0.4, 0, 0.1, 0, 0, 0.3, -0.3] + NOISE**0.5 * rng.standard_normal(N)
    log_frequency = np.log(INDEX.clip(1))

    @jax.jit
    def learn(model, size):
        learner = prior_learner(config, D.var(0), log_frequency, RIDGE, len(TERMS), size)
        return learner(model, np.ones(8))

    level, decay = learn(posterior(D, y), np.float64(N))
    log_prior = dict(zip(config.decays, config.decay_log_prior))
    levels = np.arange(*config.levels) + np.log(NOISE / N)
    grid = np.array(list(itertools.product(levels, config.decays, config.decays)))
    for term in range(3):
        own = term == OWNER
        score = np.array(
            [
                log_likelihood(D[:, own], y, np.exp(height - log_frequency[own] @ decays))
                + sum(map(log_prior.get, decays))
                for height, *decays in grid
            ]
        )
        expected = np.average(grid, 0, np.exp(sharpness * (score - score.max())))
        assert_allclose([level[term], *decay[term]], expected, atol=1e-6)


def evidence_of(D, y, pooled=(False,) * 4):
    weigh_terms = jax.jit(weigh, static_argnums=0)
    return weigh_terms(Config(negligible=0), posterior(D, y), np.array(pooled), np.float64(N))


def twice_log_bayes_factor(D, y, terms):
    without = VARIANCE * USED * ~np.isin(OWNER, terms)
    return 2 * (log_likelihood(D, y, VARIANCE * USED) - log_likelihood(D, y, without))


def test_a_terms_evidence_is_twice_its_log_bayes_factor(design):
    expected = [twice_log_bayes_factor(*design, [term]) for term in range(4)]
    assert expected[1] < 0 < expected[0]
    assert_allclose(evidence_of(*design).given(1.0), expected, atol=1e-7)


def test_pooled_terms_share_one_bayes_factor(design):
    found = np.asarray(evidence_of(*design, [True, False, True, False]).given(1.0))
    assert found[0] + found[2] == pytest.approx(twice_log_bayes_factor(*design, [0, 2]))
    assert found[1] == pytest.approx(twice_log_bayes_factor(*design, [1]))


def test_only_terms_that_can_replace_each_other_are_rivals(rng):
    D = rng.standard_normal((N, 8))
    D[:, 3] = D[:, 0] + 0.05 * D[:, 3]
    rivals = np.asarray(evidence_of(D, D[:, 0] + D[:, 6]).rivals)
    assert np.argwhere(np.triu(rivals, 1)).tolist() == [[0, 1]]


@pytest.mark.parametrize("joining", [0, 1])
@pytest.mark.parametrize("inputs", [3, 40])
def test_a_threshold_is_the_prior_odds_if_every_number_of_terms_is_as_likely(inputs, joining):
    possible = np.array([1.0, inputs, math.comb(inputs, 2)])
    found = thresholds(Config(extra_threshold=1.5), TERMS, possible, joining)
    for order, held in [(1, 2 + joining), (2, 1 + joining)]:
        count = int(possible[order])
        odds = max(1, math.comb(count, held) / math.comb(count, held - 1))
        assert found[order] == pytest.approx(2 * math.log(odds) + 1.5)


def validated(X, y, w, clusters=None):
    """The validation of a fit of polynomials, its predictions, and the atoms and penalties."""

    @jax.jit
    def run(X, y, w):
        basis = jax.vmap(lambda x: orthonormalise(Polynomial(3), x, w))(X.T)
        sample, size = Sample.of(basis, X.T, w, budget=1 << 16), 1 / (w @ w)
        moments = sample.moments(lambda rows: rows.design(ATOMS), 8, y)
        model = solve(ATOMS, moments, np.log(VARIANCE), size, size * 0 + NOISE, RIDGE)
        model = replace(model, noise=noise_variance(model, moments, size))
        working = first_working(Target(y, 0.0, np.zeros(())), w)[0]
        found = validate(Config(), sample, working, clusters, TERMS, model, (size, size))
        return *found, sample.design(ATOMS).T, model.penalty

    return jax.device_get(run(X, y, w))


def refitted(D, y, w, penalty, groups):
    """Each row's prediction by a ridge regression without its group."""
    D, penalty = np.c_[np.ones(len(y)), D[:, USED]], np.diag(np.r_[0, penalty[USED]])
    predicted = np.zeros(len(y))
    for group in np.unique(groups):
        weighted = D.T * w * (groups != group)
        coefficients = np.linalg.solve(weighted @ D + penalty, weighted @ y)
        predicted[groups == group] = D[groups == group] @ coefficients
    return predicted


def test_leaving_one_out_equals_literal_refits(rng):
    X, w = rng.uniform(-1, 1, (64, 2)), rng.dirichlet(np.full(64, 3))
    y = X[:, 0] * (1 + X[:, 1]) + 0.5 * rng.standard_normal(64)
    validation, predictions, D, penalty = validated(X, y, w)
    assert_allclose(predictions.held_out, refitted(D, y, w, penalty, np.arange(64)), atol=1e-9)
    assert validation.size == pytest.approx(1 / (w @ w))


def test_leaving_clusters_out_is_close_to_literal_refits(rng):
    clusters, w = np.arange(128) // 4, np.full(128, 1 / 128)
    X = rng.uniform(-1, 1, (32, 2))[clusters] + 0.05 * rng.standard_normal((128, 2))
    y = X[:, 0] * (1 + X[:, 1]) + rng.normal(0, 0.5, 32)[clusters] + rng.normal(0, 0.1, 128)
    validation, predictions, D, penalty = validated(X, y, w, clusters)
    expected = refitted(D, y, w, penalty, clusters)
    by_row = refitted(D, y, w, penalty, np.arange(128))
    error = np.linalg.norm(predictions.held_out - expected)
    assert error < 0.06 * np.linalg.norm(y - expected)
    assert error < 0.2 * np.linalg.norm(by_row - expected)
    assert validation.size == pytest.approx(32, rel=0.3)


def test_the_sandwich_grows_for_the_term_whose_rows_are_noisy(rng):
    """With noise |x0| e on a uniform x0, its line's variance is E x^4 / (E x^2)^2 = 1.8 times."""
    X = rng.uniform(-1, 1, (4096, 2))
    y = X.sum(1) + X[:, 0] * rng.standard_normal(4096)
    sandwich = validated(X, y, np.full(4096, 1 / 4096))[0].sandwich
    assert_allclose(sandwich[:2], [1.8, 1], rtol=0.12)
