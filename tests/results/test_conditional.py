import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jhofd
from jhofd._data.measure import Measure
from jhofd._runtime.conditional import analysis, copula, games
from jhofd._runtime.conditional.analysis import Function, conditional_indices


def indices(X, parts, weights=None, categorical=(), player=None, link=None, **measure):
    """(4, players) of the sum of `parts`, which maps terms to functions of the inputs."""
    p, m = X.shape
    components = np.array([part(*X[list(term)]) for term, part in parts.items()], float)
    values = link(components.sum(0)) if link else components.sum(0)
    weights = np.ones(m) if weights is None else weights
    rows = Measure(X, weights / weights.sum(), [[i] for i in range(p)], **measure)
    player = np.arange(p) if player is None else np.array(player)
    function = Function(values, list(parts), components, 1.0)
    found = conditional_indices(rows, np.isin(np.arange(p), categorical), player, function)
    table = np.zeros((4, player.max() + 1))
    table[:, found.players] = found.estimate
    return table


def by_definition(p, closed):
    """First-order, total and Shapley effects, from every order of the inputs."""
    everything, shapley = list(range(p)), np.zeros(p)
    for order in map(list, itertools.permutations(everything)):
        shapley[order] += np.diff([closed(order[:k]) for k in range(p + 1)]) / math.factorial(p)
    first = [closed([i]) for i in everything]
    total = [closed(everything) - closed(everything[:i] + everything[i + 1 :]) for i in everything]
    return np.array([first, total, shapley]) / closed(everything)


def linear(R, slopes):
    return lambda A: (R @ slopes)[A] @ np.linalg.solve(R[np.ix_(A, A)], (R @ slopes)[A])


def gaussian(rng, R, m=20_000):
    """Rows whose sample covariance is exactly R."""
    z = rng.normal(size=(m, len(R)))
    return np.linalg.cholesky(R) @ np.linalg.qr(z - z.mean(0))[0].T * np.sqrt(m)


def lines(slopes):
    return {(i,): lambda x, slope=slope: slope * x for i, slope in enumerate(slopes) if slope}


CHAIN = 0.8 ** abs(np.arange(4)[:, None] - np.arange(4))
SLOPES = np.array([2, -1, 0, 1.0])


def test_a_linear_function_of_gaussians(rng):
    found = indices(gaussian(rng, CHAIN), lines(SLOPES))
    assert_allclose(found[:3], by_definition(4, linear(CHAIN, SLOPES)), atol=2e-3)
    assert found[3, 2] == 0 < found[2, 2]


def test_groups_are_players(rng):
    groups, closed = [[0, 3], [1], [2]], linear(CHAIN, SLOPES)
    exact = by_definition(3, lambda A: closed([i for k in A for i in groups[k]]))
    found = indices(gaussian(rng, CHAIN), lines(SLOPES), player=[0, 1, 2, 0])
    assert_allclose(found[:3], exact, atol=2e-3)


def test_proportional_effects_of_two_inputs_follow_their_totals(rng):
    # The third input stands in for the others, and the function ignores it.
    found = indices(gaussian(rng, CHAIN[:3, :3]), lines([2, 1, 0]))
    assert_allclose(found[3], [0.8, 0.2, 0], atol=2e-3)


def test_any_law_on_a_grid_of_weighted_categories(rng):
    X = np.array(list(itertools.product(range(3), range(4), range(2))), float).T
    mass = np.exp(0.8 * X[0] * (X[1] == 1) - X[1] * X[2] / 2)
    mass /= mass.sum()
    parts = {(0,): lambda a: a == 1, (1, 2): lambda b, c: b * (c - 0.3)}
    f = sum(part(*X[list(term)]) for term, part in parts.items())

    def closed(A):
        cell = np.unique(X[A], axis=1, return_inverse=True)[1].ravel()
        return (np.bincount(cell, mass * (f - f @ mass)) ** 2 / np.bincount(cell, mass)).sum()

    found = indices(np.tile(X, 500), parts, np.tile(mass, 500), categorical=[0, 1, 2])
    assert_allclose(found[:3], by_definition(3, lambda A: closed(A) if A else 0), atol=4e-3)


def test_curved_dependence_without_correlation(rng):
    a, noise = gaussian(rng, np.eye(2))
    found = indices(np.array([a, (a**2 - 1) / 2**0.5 + noise]), {(1,): lambda b: b})
    assert_allclose(found, [[0.5, 1], [0, 0.5], [0.25, 0.75], [0, 1]], atol=0.02)


def test_a_sum_makes_its_other_term_matter(rng):
    a, b = gaussian(rng, np.eye(2))
    found = indices(np.array([a, b, a + b]), {(0,): lambda a: a})
    assert_allclose(found[:3], [[1, 0, 0.5], [0, 0, 0], [7 / 12, 1 / 12, 4 / 12]], atol=2e-3)


def test_inputs_that_determine_each_other_share_equally(rng):
    a, b = rng.uniform(-1, 1, (2, 20_000))
    parts = {(0,): lambda a: np.sin(6 * a), (0, 2): lambda a, b: np.sign(a) * b}
    found = indices(np.array([a, np.exp(3 * a), b]), parts)
    assert_allclose(found[:3, 0], found[:3, 1], atol=2e-3)
    assert found[1, 0] < 2e-3


def test_no_part_of_a_whole_has_a_total(rng):
    found = indices(rng.dirichlet([1, 2, 3], 5000).T, {(0,): lambda a: np.sin(30 * a)})
    assert_allclose(found[1:3], [[0, 0, 0], [2 / 3, 1 / 6, 1 / 6]], atol=0.01)


def test_a_rough_function_of_few_values_is_found_through_another_input(rng):
    hour, effect = rng.integers(24, size=20_000), rng.normal(size=24)
    effect = (effect - effect.mean()) / effect.std()
    found = indices(np.array([hour, effect[hour] + rng.normal(size=20_000)]), {(1,): lambda b: b})
    assert found[0, 0] == pytest.approx(0.5, abs=0.015)


def test_an_interaction_passes_to_the_inputs_that_stand_in(rng):
    R = np.kron(np.eye(2), [[1, 0.8], [0.8, 1]])
    found = indices(gaussian(rng, R), {(0, 2): np.multiply})

    def closed(A):
        return math.prod(1 if i in A else 0.64 * (i + 1 in A) for i in (0, 2))

    assert_allclose(found[:3], by_definition(4, closed), atol=0.025)


def test_missing_is_a_value(rng):
    a, b = gaussian(rng, np.eye(2))
    found = indices(np.array([np.where(b > 0, np.nan, a), b]), {(1,): np.sign})
    assert found[0, 0] == pytest.approx(1, abs=1e-3)


def test_a_function_that_is_not_the_sum_of_its_components(rng):
    # P(a + b > 0 | a) is uniform, so it holds a third of the indicator's variance.
    found = indices(gaussian(rng, np.eye(2)), lines([1, 1]), link=lambda f: 1.0 * (f > 0))
    assert_allclose(found[:3], np.outer([1 / 3, 2 / 3, 1 / 2], [1, 1]), atol=0.015)


def test_a_few_large_clusters_do_not_starve_the_dictionary(rng):
    X = gaussian(rng, CHAIN)
    found = indices(X, lines(SLOPES), clusters=np.arange(X.shape[1]) % 5)
    assert_allclose(found, indices(X, lines(SLOPES)), atol=1e-6)


def test_weak_dependences_that_add_up_are_kept(rng):
    R = 0.06 + 0.94 * np.eye(12)
    found = indices(gaussian(rng, R, 600), lines(np.ones(12)))
    assert found[0].mean() == pytest.approx(linear(R, np.ones(12))([0]) / R.sum(), abs=0.02)


def test_inputs_beyond_the_limit_keep_their_first_order_index(rng, monkeypatch):
    monkeypatch.setattr(analysis, "MOST_INPUTS", 2)
    found = indices(gaussian(rng, CHAIN), lines([1]))
    assert_allclose(found[0], CHAIN[0] ** 2, atol=3e-3)


def test_sampled_orders_agree_with_listed_coalitions(rng):
    R, slopes = 0.7 ** abs(np.arange(9)[:, None] - np.arange(9)), rng.normal(size=9)
    bits = 1 << np.arange(9)
    worth = np.array([linear(R, slopes)(np.flatnonzero(k & bits)) for k in range(512)])
    worth /= worth[-1]

    def game(orders):
        return worth[bits[orders].cumsum(1)]

    def totals(orders):
        return 1 - worth[511 - bits[orders].cumsum(1)]

    listed, sampled = (games.shapley_values(game, 9, orders) for orders in (126, 125))
    assert_allclose([sampled.first, sampled.total], [listed.first, listed.total])
    assert_allclose(sampled.shapley, listed.shapley, atol=0.01)
    listed, sampled = (games.proportional_values(totals, 9, orders) for orders in (126, 125))
    assert listed.sum() == pytest.approx(1)
    assert_allclose(sampled, listed, atol=0.04)


def test_proportional_values_follow_their_definition(rng):
    worth = np.array([0, 1, 2, 5, 0.5, 4, 3, 9])
    orders = np.array(list(itertools.permutations(range(3))))
    prefixes = worth[(1 << orders).cumsum(1)]
    gains = np.take_along_axis(np.diff(prefixes, prepend=0), orders.argsort(), 1)
    found = games.proportional_values(lambda orders: worth[(1 << orders).cumsum(1)], 3, 10)
    assert_allclose(found, np.average(gains, 0, 1 / prefixes.prod(1)))


def test_a_copula_is_used_only_where_it_fits(rng):
    X, equal, linked = gaussian(rng, CHAIN[:2, :2], 1000), np.full(1000, 1e-3), np.ones((2, 2))
    points = copula.copula_rows(np.exp(X), equal, linked, 1000)
    assert np.corrcoef(np.log(points))[0, 1] == pytest.approx(0.8, abs=0.01)
    assert copula.moments_agree(X, equal, np.log(points))
    assert not copula.moments_agree(X, equal, np.log(points) * [[1], [-1]])
    assert copula.copula_rows(np.array([X[0], X[1] + X[0] ** 2]), equal, linked, 1000) is None


def test_a_fit_with_a_copy_a_constant_and_a_bootstrap(rng):
    X = gaussian(rng, CHAIN, 1000).T
    y = X @ SLOPES + rng.normal(size=1000)
    model = jhofd.fit(np.c_[X, -3 * X[:, 0], np.ones(1000)], y, bootstrap=100)
    assert "conditional" not in vars(model)
    table = model.sensitivity()
    assert_allclose(table[["shapley", "pme"]].sum(), model.S.sum(), 1e-6)
    assert_allclose(table.loc["x0"], table.loc["x4"], atol=1e-3)
    assert table.loc["x0", "total"] < 1e-6 and not table.loc["x5"].any()

    table = model.sensitivity(0.999, groups={"both": ["x0", "x4"]})[:4]
    assert list(table.index) == ["both", "x1", "x2", "x3"]
    signal = SLOPES @ CHAIN @ SLOPES
    exact = by_definition(4, linear(CHAIN, SLOPES)) * signal / (signal + 1)
    for name, values in zip(["first", "total", "shapley"], exact):
        low, high = table[f"{name}_low"], table[f"{name}_high"]
        assert ((low <= values + 1e-9) & (values <= high + 1e-9) & (high - low < 0.25)).all()


def test_a_model_of_noise_bounds_every_total_by_one(rng):
    *X, y = gaussian(rng, np.eye(5), 1000)
    model = jhofd.fit(np.transpose(X), y, bootstrap=100)
    table = model.sensitivity()
    assert not table["shapley"].any() and (table["total_bound"] > 0.99).all()
