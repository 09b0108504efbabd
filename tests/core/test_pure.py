"""`adaptive_hofd` is the estimator of `fit`, under a user's own jit and vmap."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import by_term, correlated, distance

import jhofd
from jhofd.core import Capacity, Status, adaptive_hofd

pytestmark = pytest.mark.usefixtures("unoptimised")

N = 1000
rng = np.random.default_rng(3)
X = correlated(rng, N, 4, 0.5) * [1, 10, 0.1, 1] + [0, 5, 0, -2]
NEW = X[:200] + 0.05 * X.std(0)
WEIGHTS = rng.uniform(0.5, 2, N)
LINE = 3 + X[:, 0] + 0.5 * rng.standard_normal(N)
CURVED = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(N)


def keyed(terms, values):
    terms = [tuple(i for i in term if i >= 0) for term in terms.tolist()]
    return {term: value for term, value in zip(terms, values) if term}


@pytest.fixture(scope="module")
def lanes():
    """Fits of two sound outputs, a constant one and one with a gap, and their values."""

    def run(y):
        fit = adaptive_hofd(X, y, WEIGHTS)
        return fit, fit.predict(NEW), fit.components(NEW), fit.indices(X, WEIGHTS).S

    Y = np.stack([LINE, CURVED, np.zeros(N), np.r_[np.nan, LINE[1:]]])
    return jax.device_get(jax.jit(jax.vmap(run))(Y))


@pytest.mark.parametrize(("lane", "y"), [(0, LINE), (1, CURVED)], ids=["line", "curved"])
def test_a_lane_equals_fit(lanes, lane, y):
    fit, predicted, components, S = jax.tree.map(lambda leaf: leaf[lane], lanes)
    model = jhofd.fit(X, y, weights=WEIGHTS)
    assert set(keyed(fit.terms, fit.S)) == set(model.terms)
    assert distance(keyed(fit.terms, fit.S), by_term(model)) < 2e-3
    assert fit.r2 == pytest.approx(model.r2, abs=1e-3)
    assert_allclose(predicted, model.predict(NEW), atol=0.02)
    assert_allclose(fit.intercept + components.sum(1), predicted, atol=1e-4)
    assert_allclose(S, fit.S, atol=1e-4)


def test_only_the_lanes_with_a_bad_output_fail(lanes):
    assert lanes[0].status.tolist() == [Status.SETTLED] * 2 + [Status.FAILED] * 2


class TestWithEveryOption:
    capacity = Capacity(terms=4, atoms=128, heads=64)
    clusters, reference = np.arange(N) // 4, np.r_[X, X * [2, 1, 1, 1]].clip(X.min(0), X.max(0))

    def fit(self, y):
        options = {"clusters": self.clusters, "reference": self.reference, "bootstrap": 100}
        fit = jax.device_get(adaptive_hofd(X, y, capacity=self.capacity, **options))
        return fit, options

    def test_it_equals_fit(self):
        fit, options = self.fit(LINE)
        model = jhofd.fit(X, LINE, **options)
        assert fit.status == Status.SETTLED
        assert distance(keyed(fit.terms, fit.S), by_term(model)) < 1e-3
        assert_allclose(keyed(fit.draws.terms, fit.draws.S.T)[0,], model.draws()["x0"], atol=2e-3)

    def test_too_small_a_capacity_is_reported_with_the_size_needed(self):
        fit, _ = self.fit(CURVED + X[:, 3])
        assert fit.status == Status.OUTGROWN
        assert Capacity(*fit.needed).terms >= 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:, 0]}, r"X must be \(n, p\)"),
        ({"y": LINE[1:]}, "the same rows"),
        ({"weights": WEIGHTS[1:]}, "weights must have one value"),
        ({"clusters": [0, 1]}, "clusters must have one value"),
        ({"reference": X[:, :2]}, r"reference must be \(m, 4\)"),
        ({"order": 4}, "order must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        adaptive_hofd(**({"X": X, "y": LINE} | arguments))


@pytest.mark.parametrize("traced", ["X", "y", "weights", "reference", "clusters"])
def test_fit_under_jit_points_to_the_pure_function(traced):
    given = {"X": X, "y": LINE, "weights": WEIGHTS, "reference": X, "clusters": np.arange(N)}
    with pytest.raises(TypeError, match=r"jhofd\.core\.adaptive_hofd"):
        jax.jit(lambda value: jhofd.fit(**(given | {traced: value})))(given[traced])
