"""Integrals under a law, on functions whose answers have closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jhofd import Law, problems
from jhofd._data.columns import Encoding
from jhofd._results.emulation.emulator import Noise
from jhofd._runtime.integrals import pairs, tails
from jhofd._runtime.integrals.copula import correlated, normal_points
from jhofd.problems.sampling import chain_matrix


@pytest.mark.parametrize("p", [1, 4, 9])
def test_variance_shares_of_a_linear_function(p):
    b, R = np.cos(np.arange(p)), chain_matrix(0.7, p)
    found = pairs.variance_shares(lambda z: (b @ z)[None], R, np.arange(p), 1 << 13)[0]
    assert_allclose(found.T, problems.linear_gaussian(b, R).sensitivity, atol=3e-3)


def test_groups_count_as_one_input():
    # Eight independent pairs, so each pair's three indices are all its own variance.
    R, b = np.kron(np.eye(8), [[1, 0.5], [0.5, 1]]), np.repeat(np.arange(8.0), 2)
    found = pairs.variance_shares(lambda z: (b @ z)[None], R, np.arange(16) // 2, 1 << 13)[0]
    assert_allclose(found, [b[::2] ** 2 / (b[::2] @ b[::2])] * 3, atol=3e-3)


@pytest.mark.parametrize("limit", [1.5, 5.0])
def test_an_event_far_in_the_tail(limit):
    R = chain_matrix(0.8, 2)

    def chance(values):
        return 1.0 * (values > limit)

    points = tails.climb(tails.spread(lambda z: z[0], R), lambda z: z[0], chance, R)
    P = stats.norm.sf(limit)
    assert points.weights.sum() == pytest.approx(1)
    assert points.weights @ chance(points.values) == pytest.approx(P, rel=0.1)

    first = points.thinned(chance(points.values), 1 << 14)
    second = correlated(R, normal_points(1 << 14, 2, 0).T)
    own = pairs.Pairs(lambda z: chance(z[:1]), R, np.arange(2), first.scores, second)
    z = np.linspace(-9, 12, 4001)
    given = stats.norm.sf((limit - 0.8 * z) / 0.6) ** 2 @ stats.norm.pdf(z) * (z[1] - z[0])
    c = (given - P**2) / (P - P**2)
    exact = [[1, c], [1 - c, 0], [1 - c / 2, c / 2]]
    assert_allclose(pairs.event_shares(own, first.weights)[0], exact, atol=0.015)


def test_a_tabulated_law_is_the_law():
    law = Law({"a": stats.gamma(2), "b": stats.poisson(3), "c": {"sand": 0.999, "clay": 0.001}})
    encoding = Encoding(law.names, True, np.zeros(3), np.ones(3), {2: ("clay", "sand")})
    scores = 1.5 * normal_points(1024, 3, 0)
    exact = encoding.read(law.at(scores), "X").values
    assert_allclose(law.tabulated(encoding).at(scores.T, np.arange(3)), exact, rtol=1e-4)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        (Noise(sd=2.0), stats.norm(0.7, 2)),
        (Noise("count", 1.0), stats.poisson(0.7)),
        (Noise("yes-or-no"), stats.bernoulli(0.7)),
    ],
)
@pytest.mark.parametrize("limit", [-1, 0, 0.5, 1, 3])
def test_the_chance_that_noise_passes_a_limit(noise, law, limit):
    f, above, below = np.array([0.7]), law.sf(limit), law.cdf(limit - 1e-9)
    found = [noise.chance(f, limit, side, fails)[0] for fails in (False, True) for side in (1, -1)]
    assert_allclose(found, [above, below, 1 - above, 1 - below], atol=1e-8)
