"""Yes-or-no outputs, counts and skewed amounts, against the functions that drew them."""

import numpy as np
import pytest
from oracle import by_term, distance
from scipy.special import expit

import jhofd

N = 1000
LINKS = {
    "yes-or-no": (expit, lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean)),
    "count": (np.exp, lambda rng, mean: rng.poisson(mean)),
    "amount": (np.exp, lambda rng, mean: rng.gamma(3, mean / 3)),
}


def linear(X):
    return 1.5 * X[:, 0] - X[:, 1]


@pytest.fixture(scope="module", params=LINKS)
def case(request):
    """The model, the true mean, and many rows with their outputs, of which it saw the first N."""
    rng, (inverse, draw) = np.random.default_rng(5), LINKS[request.param]
    X = rng.uniform(-1.5, 1.5, (N + 20_000, 4))
    y = draw(rng, inverse(linear(X)))
    return jhofd.fit(X[:N], y[:N]), inverse, X, y


def test_the_links_scale_has_the_true_lines_and_no_interaction(case):
    model, _, X, _ = case
    linked = model.on_link_scale()
    assert linked.terms[:2] == [(0,), (1,)]
    assert abs(linked.S[2:]).sum() < 0.005
    assert np.mean((linked.predict(X) - linear(X)) ** 2) < 0.03 * linear(X).var()


def test_predictions_are_the_outputs_mean_with_an_honest_r2(case):
    model, inverse, X, y = case
    predicted, mean = model.predict(X), inverse(linear(X))
    np.testing.assert_allclose(predicted, inverse(model.on_link_scale().predict(X)), rtol=1e-3)
    assert np.mean((predicted - mean) ** 2) < 0.03 * mean.var()
    # A skewed output's R^2 varies much between samples, so the same rows give the best one.
    assert model.r2 == pytest.approx(1 - np.var(y[:N] - mean[:N]) / y[:N].var(), abs=0.02)


def test_the_indices_are_those_of_the_mean_on_the_outputs_own_scale(case):
    model, inverse, _, y = case
    points = np.linspace(-1.5, 1.5, 401)[1::2]
    mean = inverse(np.subtract.outer(1.5 * points, points))
    first, second = mean.mean(1).var(), mean.mean(0).var()
    shares = np.array([first, second, mean.var() - first - second]) / y.var()
    assert distance(by_term(model), dict(zip([(0,), (1,), (0, 1)], shares))) < 0.08


def test_a_count_that_is_additive_keeps_its_own_scale(rng):
    X = rng.random((N, 4))
    model = jhofd.fit(X, rng.poisson(30 * X[:, 0] ** 2 + 30 * X[:, 1] ** 2))
    assert sorted(model.terms) == [(0,), (1,)]
    with pytest.raises(ValueError, match="was not fitted as"):
        model.on_link_scale()


def test_separated_classes_give_probabilities_even_far_away(rng):
    X = rng.standard_normal((N, 4))
    model = jhofd.fit(X, X[:, 0] + X[:, 1] > 0)
    new = 30 * rng.standard_normal((500, 4))
    assert ((model.predict(new) >= 0) & (model.predict(new) <= 1)).all()
    assert np.mean((model.predict(new / 30) > 0.5) == (new[:, 0] + new[:, 1] > 0)) > 0.97


def test_classes_that_a_boundary_separates_are_wholly_explained(rng):
    X = rng.random((N + 5000, 4))
    y = X[:, 0] + X[:, 1] > 1
    model = jhofd.fit(X[:N], y[:N])
    assert model.settled
    assert model.unexplained < 0.1
    assert np.mean((model.predict(X[N:]) > 0.5) != y[N:]) < 0.02


def test_a_skewed_amount_on_rows_that_need_padding_gets_its_link(rng):
    X = rng.standard_normal((150, 4))
    model = jhofd.fit(X, rng.gamma(2, np.exp(1.2 * X[:, 0]) / 2))
    assert model.on_link_scale().terms == [(0,)]


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_an_amounts_unit_changes_nothing(unit, rng):
    X = rng.random((600, 4))
    y = np.exp(3 * X[:, 0] + 2 * X[:, 1] + rng.standard_normal(600))
    plain, scaled = jhofd.fit(X, y), jhofd.fit(X, unit * y)
    assert plain.link and plain.settled
    assert distance(by_term(plain), by_term(scaled)) < 1e-3
    np.testing.assert_allclose(scaled.predict(X) / unit, plain.predict(X), rtol=1e-3)
