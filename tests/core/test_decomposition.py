"""The decomposition in Gram space, against least-squares projections of stored columns."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import correlated

from jhofd import Config
from jhofd.core.analysis.decomposition import Heads, decompose, summarise
from jhofd.core.dictionary.sample import Moments

pytestmark = pytest.mark.usefixtures("x64", "unoptimised")

TERMS = [(0, 1, 2), (0, 1), (0, 2), (1, 2), (2, 3), (0,), (1,), (2,), (3,)]
SLOTS = np.array([u + (-1,) * (3 - len(u)) for u in [*TERMS, ()]], np.int32)
POWERS = {
    1: [(1,), (2,), (3,), (4,)],
    2: list(itertools.product((1, 2), repeat=2)),
    3: [(1, 1, 1), (2, 1, 1)],
}
OWNER = np.array([k for k, u in enumerate(TERMS) for _ in POWERS[len(u)]], np.int32)
RANK = np.array([rank for u in TERMS for rank in range(len(POWERS[len(u)]))])


@pytest.fixture
def function(rng):
    """Centred monomials of dependent inputs, and their coefficients."""
    X = np.tanh(correlated(rng, 400, 4, 0.6))
    D = np.array([(X[:, u] ** powers).prod(1) for u in TERMS for powers in POWERS[len(u)]]).T
    return D - D.mean(0), rng.standard_normal(len(OWNER))


def projected(D, coefficients, head):
    """From the top down, each term passes on its projection on the heads and tails within it."""
    parts = [D @ (coefficients * (k == OWNER)) for k in range(len(TERMS))]
    tails = [D @ (coefficients * (k == OWNER) * ~head) for k in range(len(TERMS))]
    for k, u in enumerate(TERMS):
        within = [m for m, v in enumerate(TERMS) if set(v) < set(u)]
        if within:
            spans = [np.c_[D[:, head & (m == OWNER)], tails[m]] for m in within]
            solved = np.linalg.lstsq(np.hstack(spans), parts[k])[0]
            ends = np.cumsum([span.shape[1] for span in spans])
            for m, span, own in zip(within, spans, np.split(solved, ends)):
                parts[m], parts[k] = parts[m] + span @ own, parts[k] - span @ own
    return np.array(parts)


def decomposed(D, coefficients, head):
    settings, covariance = Heads(Config(), (0, 4, 4, 0)), D.T @ D / len(D)
    run = jax.jit(decompose, static_argnums=0)
    return np.asarray(run(settings, SLOTS, OWNER, head, coefficients, covariance))


@pytest.mark.parametrize("length", [1, 2, 4])
def test_components_are_the_projections_and_orthogonal_to_those_within_them(function, length):
    D, coefficients = function
    *parts, unused = decomposed(D, coefficients, length > RANK) @ D.T
    assert_allclose(parts, projected(D, coefficients, length > RANK), atol=1e-7)
    assert_allclose(sum(parts), D @ coefficients, atol=1e-9)
    assert not unused.any()
    nested = np.array([[set(v) < set(u) for v in TERMS] for u in TERMS])
    assert_allclose(np.corrcoef(parts)[nested], 0, atol=1e-7)


@pytest.mark.parametrize("modelled", [False, True])
def test_indices_are_covariances_over_the_outputs_variance(function, modelled):
    D, coefficients = function
    head, means = RANK < 2, np.linspace(-1, 1, len(OWNER))
    moments = Moments(means, D.T @ D / len(D), None, None, 7.0)
    parts = decomposed(D, coefficients, head)
    found = jax.jit(summarise)(parts, moments, 0.5, modelled)
    covariance = np.cov(projected(D, coefficients, head), bias=True)
    variance = 0.5 + (np.var(D @ coefficients) if modelled else 7)
    assert_allclose(found.indices.S[:-1], covariance.sum(1) / variance, atol=1e-8)
    assert_allclose(found.indices.structural[:-1], covariance.diagonal() / variance, atol=1e-8)
    assert_allclose(found.offsets, (parts @ (D + means).T).mean(1), atol=1e-9)
