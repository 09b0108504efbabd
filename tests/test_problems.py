import dataclasses
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jhofd import problems

FACTORIES = {
    "ishigami": partial(problems.ishigami, 0.5),
    "g_sobol": problems.g_sobol,
    "linear_gaussian": problems.linear_gaussian,
    "product_gaussian": problems.product_gaussian,
    "li_rabitz": problems.li_rabitz,
    "flood": problems.flood,
    "sparse": partial(problems.sparse, 10),
    "borehole": problems.borehole,
    "wing_weight": problems.wing_weight,
    "piston": problems.piston,
    "beam": problems.beam,
}
EXACT = [name for name, factory in FACTORIES.items() if factory().indices]


@cache
def noisy(name):
    return FACTORIES[name](noise=0.5)


@cache
def draw(problem, n=100_000):
    X, y = jax.jit(problem.sample, static_argnums=1)(0, n)
    return np.asarray(X, float), np.asarray(y, float)


def copula(X):
    return np.corrcoef(stats.norm.ppf(stats.rankdata(X, axis=0) / (len(X) + 1)).T)


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (problems.ishigami, {(0,): 0.313905, (1,): 0.442411, (0, 2): 0.243684}),
        (FACTORIES["ishigami"], {(0,): 0.25662, (1,): 0.47217, (2,): 0.113088, (0, 2): 0.158122}),
        (problems.li_rabitz, {(0,): 0.44834, (1,): 0.468074, (2,): 0.076252, (0, 1): 0.007333}),
    ],
)
def test_known_indices(factory, expected):
    assert factory().indices == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("r", [-0.99, 0.3, 0.9])
def test_product_matches_its_closed_form(r):
    pair = (1 - r**2) ** 2 / (1 + r**2) ** 2
    main = 2 * (r / (1 + r**2)) ** 2
    expected = {(0,): main, (1,): main, (0, 1): pair}
    assert problems.product_gaussian(r).indices == pytest.approx(expected, abs=1e-10)


def test_linear_indices_are_not_clipped():
    problem = problems.linear_gaussian([2, 0.5], [[1, -0.5], [-0.5, 1]])
    assert problem.indices == pytest.approx({(0,): 14 / 13, (1,): -1 / 13})


def test_g_sobol_has_every_order_that_matters():
    assert problems.g_sobol([0, 0, 0]).indices[0, 1, 2] == pytest.approx(1 / 37)
    assert sum(problems.g_sobol(range(40)).indices.values()) == pytest.approx(1, abs=5e-3)
    assert problems.g_sobol(correlation=0.3).indices is None


def test_sparse_indices_match_least_squares():
    problem = noisy("sparse")
    X, y = draw(problem)

    def powers(i):
        return np.polynomial.hermite_e.hermevander(X[:, i], 7)

    def split(values, inputs):
        bases = [powers(i) for i in inputs]
        solution = np.linalg.lstsq(np.hstack(bases), values)[0]
        return [basis @ c for basis, c in zip(bases, np.split(solution, len(inputs)))]

    f = np.asarray(problem.function(X), float)
    # Switching two inputs off in turn isolates what they do only together.
    found = {}
    for i, j in [term for term in problem.indices if len(term) == 2]:
        only = [X * np.isin(np.arange(10), on) for on in ([i, j], [i], [j])]
        both, first, second = (np.asarray(problem.function(Z), float) for Z in only)
        product = both - first - second
        found[i, j] = product - sum(split(product, (i, j)))
    mains = split(f - sum(found.values()), range(10))
    found |= {(i,): effect for i, effect in enumerate(mains)}
    for term, component in found.items():
        S = np.cov(component, f)[0, 1] / y.var()
        assert pytest.approx(problem.indices.get(term, 0), abs=0.01) == S


@pytest.mark.parametrize(("p", "r"), [(10, 0.9), (11, -0.5), (50_000, 0.5)])
def test_sparse_hides_a_pair_without_main_effects(p, r):
    problem = problems.sparse(p, r)
    *_, (i, j) = problem.indices
    assert problem.indices[i, j] > 0.005
    assert (i,) not in problem.indices and (j,) not in problem.indices
    assert draw(problem, 4)[0].shape == (4, p)


@pytest.mark.parametrize("name", EXACT)
def test_indices_sum_to_the_explained_share(name):
    problem = noisy(name)
    _, y = draw(problem)
    assert 0.5**2 / y.var() == pytest.approx(1 - sum(problem.indices.values()), rel=0.03)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("name", FACTORIES)
def test_samples_trace_under_vmap_in_the_default_dtype(name, x64):
    problem = noisy(name)
    with jax.enable_x64(x64):
        X, y = jax.eval_shape(jax.vmap(lambda seed: problem.sample(seed, 7)), np.arange(2))
    assert (X.shape, y.shape) == ((2, 7, len(problem.names)), (2, 7))
    assert X.dtype == y.dtype == (jnp.float64 if x64 else jnp.float32)


def test_seeds_and_keys_agree():
    sample = partial(noisy("product_gaussian").sample, n=5)
    for key in (np.int64(3), jax.random.key(3), jax.random.PRNGKey(3)):
        assert_allclose(sample(key)[1], sample(3)[1])
    assert not np.allclose(sample(4)[1], sample(3)[1])


def test_problems_are_frozen_and_hashable():
    problem = noisy("flood")
    assert len({problem, problem, noisy("li_rabitz")}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.noise = 1.0


def test_input_laws():
    X, _ = draw(noisy("sparse"))
    assert_allclose(np.cov(X.T), 0.5 ** abs(np.subtract.outer(range(10), range(10))), atol=0.02)
    X, _ = draw(noisy("ishigami"))
    assert_allclose(copula(X), [[1, 0, 0.5], [0, 1, 0], [0.5, 0, 1]], atol=0.02)
    assert stats.kstest(X[:, 2], stats.uniform(-np.pi, 2 * np.pi).cdf).statistic < 0.01


@pytest.mark.parametrize("dependent", [True, False])
def test_flood(dependent):
    X, y = draw(problems.flood(dependent), 30_000)
    gumbel = stats.gumbel_r(1013, 558).cdf
    cdfs = [
        lambda x: (gumbel(x) - gumbel(500)) / (gumbel(3000) - gumbel(500)),
        stats.truncnorm(-15 / 8, np.inf, 30, 8).cdf,
        stats.triang(0.5, 49, 2).cdf,
        stats.triang(0.5, 54, 2).cdf,
        stats.uniform(7, 2).cdf,
        stats.triang(0.5, 55, 1).cdf,
        stats.triang(0.5, 4990, 20).cdf,
        stats.triang(0.5, 295, 10).cdf,
    ]
    assert max(stats.kstest(x, cdf).statistic for x, cdf in zip(X.T, cdfs)) < 0.015
    pairs = dependent * np.diag([0.5, 0, 0.3, 0, 0, 0, 0.3], 1)
    assert_allclose(np.triu(copula(X), 1), pairs, atol=0.03)
    Q, Ks, Zv, Zm, Hd, Cb, L, B = X.T
    depth = (Q / (Ks * B)) ** 0.6 * (L / (Zm - Zv)) ** 0.3
    assert_allclose(y, Zv + depth - Hd - Cb, atol=1e-4)


@pytest.mark.parametrize(
    ("factory", "option", "value"),
    [
        *((factory, "noise", -1) for factory in FACTORIES.values()),
        (problems.li_rabitz, "noise", "loud"),
        (problems.ishigami, "correlation", 1.0),
        (problems.product_gaussian, "correlation", np.nan),
        (problems.g_sobol, "a", [1, -1]),
        (problems.g_sobol, "a", []),
        (problems.linear_gaussian, "coefficients", [0, 0]),
        (problems.linear_gaussian, "coefficients", ["one"]),
        (problems.linear_gaussian, "covariance", np.eye(2)),
        (problems.linear_gaussian, "covariance", -np.eye(3)),
        (problems.linear_gaussian, "covariance", np.tri(3) + np.eye(3)),
        (problems.flood, "dependent", 0.5),
        (problems.sparse, "p", 9),
        (problems.sparse, "p", 10.5),
        (lambda n: problems.flood().sample(0, n), "n", 0),
    ],
)
def test_bad_options_are_named(factory, option, value):
    with pytest.raises(ValueError, match=f"^{option} must"):
        factory(**{option: value})


@pytest.mark.parametrize(
    "problem",
    [
        problems.ishigami(0.5, noise=0.5),
        problems.g_sobol([0, 1, 3]),
        problems.linear_gaussian(),
        problems.li_rabitz(),
        problems.sparse(10),
    ],
    ids=lambda problem: problem.name,
)
def test_the_components_sum_to_the_function_and_give_the_indices(problem):
    X, y = (np.asarray(part, float) for part in problem.sample(0, 50_000))
    f, components = np.asarray(problem.function(X), float), problem.components(X)
    assert np.std(f - sum(components.values())) < 1e-4 * f.std()
    for term, values in components.items():
        assert abs(values.mean()) < 0.02 * f.std()
        assert np.cov(values, f)[0, 1] / y.var() == pytest.approx(
            problem.indices.get(term, 0), abs=0.015
        )


@pytest.mark.parametrize("name", FACTORIES)
def test_the_sampler_follows_the_law(name):
    problem = noisy(name)
    X, rows = draw(problem)[0], problem.law.sample(4096).to_numpy()
    levels = [0.02, 0.3, 0.7, 0.98]
    assert_allclose(
        (X[:, None] < np.quantile(rows, levels, 0)).mean(0).T, [levels] * len(X.T), atol=0.01
    )
    assert_allclose(copula(X), problem.law.correlation, atol=0.02)


@pytest.mark.parametrize("name", ["ishigami", "g_sobol", "linear_gaussian", "li_rabitz"])
def test_exact_sensitivity_agrees_with_pairs_of_points(name, monkeypatch):
    monkeypatch.setattr("jhofd.problems.conditional.PAIRS", 1 << 13)
    problem = noisy(name)
    assert_allclose(
        dataclasses.replace(problem, closed=None).sensitivity, problem.sensitivity, atol=4e-3
    )


def test_sensitivity_matches_closed_forms():
    # Knowing one factor of X1 X2 explains r X^2, whose variance is 2 r^2 of 1 + r^2.
    assert_allclose(problems.product_gaussian(0.5).sensitivity, [[0.4, 0.6, 0.5]] * 2)
    ignored = problems.linear_gaussian([1, 0], [[1, 0.6], [0.6, 1]], noise=1).sensitivity
    assert_allclose(2 * ignored, [[1, 0.64, 0.82], [0.36, 0, 0.18]], atol=1e-12)
    assert_allclose(
        problems.ishigami().sensitivity.total, [0.557589, 0.442411, 0.243684], atol=1e-5
    )
    assert problems.sparse(100).sensitivity is None


@pytest.mark.parametrize(
    ("name", "value"), [("borehole", 70.8729), ("wing_weight", 267.625), ("piston", 0.464397)]
)
def test_an_engineering_model_at_the_middle_of_its_ranges(name, value):
    problem = noisy(name)
    middle = problem.law.at(np.zeros((1, len(problem.names))))
    assert problem.function(middle) == pytest.approx([value], rel=1e-5)
