"""Test problems: a sampler of dependent inputs, a function and, where known, exact indices.

>>> from jhofd import problems
>>> problem = problems.ishigami(correlation=0.5)
>>> X, y = problem.sample(0, 500)
>>> X.shape, y.shape, list(problem.indices)
((500, 3), (500,), [(0,), (1,), (2,), (0, 2)])
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf, ndtr, ndtri
from numpy.polynomial.hermite_e import hermegauss, hermeval, hermevander
from numpy.typing import ArrayLike

__all__ = [
    "Problem",
    "flood",
    "g_sobol",
    "ishigami",
    "li_rabitz",
    "linear_gaussian",
    "product_gaussian",
    "sparse",
]

_Term = tuple[int, ...]
# A function as a sum of parts in one or two inputs. Parts take JAX and NumPy arrays alike, so
# that one definition serves both the sampler and the float64 quadrature.
_Parts = dict[_Term, Callable[..., Any]]
_Components = Callable[[np.ndarray], dict[_Term, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Problem:
    """The model Y = function(X) + noise, with the law of X. Hashable, so it can be static in jit.

    Attributes:
        name: A short label.
        names: The names of the p inputs.
        inputs: `inputs(key, n)` draws X, (n, p). Pure JAX, with n static.
        function: `function(X)` maps (n, p) to (n,). Pure JAX.
        noise: The standard deviation of the Gaussian noise.
        indices: The exact S_u = Cov(f_u, f) / Var(Y) by term, with the noise counted in Var(Y).
            A term that is absent has index zero. None where the indices are unknown.
        components: `components(X)` gives each exact f_u, (n,), by term, at a NumPy array X, (n, p).
            None where they are unknown.

    >>> square = Problem("square", ("x",), lambda key, n: jax.random.normal(key, (n, 1)),
    ...                  lambda X: X[:, 0] ** 2, noise=0.0, indices={(0,): 1.0})
    >>> square.sample(0, 5)[1].shape
    (5,)
    """

    name: str
    names: tuple[str, ...] = field(repr=False)
    inputs: Callable[[jax.Array, int], jax.Array] = field(repr=False)
    function: Callable[[jax.Array], jax.Array] = field(repr=False)
    noise: float = 0.0
    indices: dict[_Term, float] | None = field(default=None, repr=False)
    components: _Components | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check_noise(self.noise)

    def sample(self, key: jax.Array | int, n: int) -> tuple[jax.Array, jax.Array]:
        """Draw X, (n, p), and the noisy y, (n,), from a JAX key or an integer seed.

        >>> keys = jax.random.split(jax.random.key(0), 4)
        >>> X, y = jax.vmap(lambda key: li_rabitz().sample(key, 100))(keys)
        >>> X.shape, y.shape
        ((4, 100, 3), (4, 100))
        """
        _check_count("n", n, least=1)
        is_seed = jnp.ndim(key) == 0 and jnp.issubdtype(jnp.result_type(key), jnp.integer)
        input_key, noise_key = jax.random.split(jax.random.key(key) if is_seed else key)
        X = self.inputs(input_key, n)
        f = self.function(X)
        return X, f + self.noise * jax.random.normal(noise_key, f.shape, f.dtype)


def ishigami(correlation: float = 0.0, *, noise: float = 0.0) -> Problem:
    """sin X1 + 7 sin^2 X2 + 0.1 X3^4 sin X1, with X, (n, 3), uniform on [-pi, pi].

    `correlation` is that of a Gaussian copula on X1 and X3.

    >>> {term: round(S, 3) for term, S in ishigami().indices.items()}
    {(0,): 0.314, (1,): 0.442, (0, 2): 0.244}
    """
    R = _correlations(3, {(0, 2): _check_correlation(correlation)})
    parts: _Parts = {
        (1,): lambda x2: 7 * _xp(x2).sin(x2) ** 2,
        (0, 2): lambda x1, x3: _xp(x1).sin(x1) * (1 + 0.1 * x3**4),
    }

    def inputs(key: jax.Array, n: int) -> jax.Array:
        return math.pi * erf(_gaussian(R, key, n) / math.sqrt(2))

    def uniform(z: np.ndarray) -> np.ndarray:
        return math.pi * np.vectorize(math.erf)(z / math.sqrt(2))

    def latent(part: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *z: part(*map(uniform, z))

    # Transforming each input on its own leaves the indices as they are.
    in_latent = {term: latent(part) for term, part in parts.items()}
    indices, at_latent = _gaussian_truth(in_latent, lambda i, j: R[i, j], noise, nodes=200)

    def components(X: np.ndarray) -> dict[_Term, np.ndarray]:
        # Rounding can put a row on an end of the range, where its latent value is infinite.
        margin = np.finfo(np.float32).eps
        ranks = (X / (2 * math.pi) + 0.5).clip(margin, 1 - margin)
        return at_latent(np.vectorize(NormalDist().inv_cdf)(ranks))

    function = partial(_add, parts)
    return Problem("ishigami", _numbered(3), inputs, function, noise, indices, components)


def g_sobol(
    a: Sequence[float] = (0, 1, 4.5, 9, 99, 99, 99, 99),
    correlation: float = 0.0,
    *,
    noise: float = 0.0,
) -> Problem:
    """The product of (|4 X_i - 2| + a_i) / (1 + a_i), with X, (n, len(a)), uniform on [0, 1].

    Inputs i and j have a Gaussian copula of `correlation ** |i - j|`. The indices are known for
    independent inputs only; they cover every order, and leave out the terms under 1e-6.

    >>> {term: round(S, 3) for term, S in g_sobol([0, 2]).indices.items()}
    {(0,): 0.871, (1,): 0.097, (0, 1): 0.032}
    """
    shift, r = _check_array("a", a, ndim=1), _check_correlation(correlation)
    if shift.min() < 0:
        raise ValueError(f"a must not be negative, got {a!r}")
    p = len(shift)

    def inputs(key: jax.Array, n: int) -> jax.Array:
        return ndtr(_chain(r, p, key, n))

    def function(X: jax.Array) -> jax.Array:
        row = jnp.asarray(shift[None])
        return jnp.prod((jnp.abs(4 * X - 2) + row) / (1 + row), axis=1)

    indices = _product_indices(1 / (3 * (1 + shift) ** 2), noise)

    def components(X: np.ndarray) -> dict[_Term, np.ndarray]:
        factors = (np.abs(4 * X - 2) - 1) / (1 + shift)
        return {term: factors[:, term].prod(axis=1) for term in indices}

    truth = (None, None) if r else (indices, components)
    return Problem("g_sobol", _numbered(p), inputs, function, noise, *truth)


def linear_gaussian(
    coefficients: ArrayLike = (3.0, 2.0, 1.0),
    covariance: ArrayLike | None = None,
    *,
    noise: float = 0.0,
) -> Problem:
    """b'X for `coefficients` b, (p,), and centred Gaussian X, (n, p), with `covariance`, (p, p).

    The default covariance of inputs i and j is 0.5 ** |i - j|.

    >>> problem = linear_gaussian([2, 0.5], [[1, -0.5], [-0.5, 1]])
    >>> {term: round(S, 3) for term, S in problem.indices.items()}
    {(0,): 1.077, (1,): -0.077}
    """
    b = _check_array("coefficients", coefficients, ndim=1)
    if not b.any():
        raise ValueError("coefficients must not all be zero")
    p = len(b)
    if covariance is None:
        covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    C = _check_array("covariance", covariance, ndim=2)
    if C.shape != (p, p):
        raise ValueError(f"covariance must be {p} x {p}, to match coefficients, got {C.shape}")
    if not np.allclose(C, C.T, atol=1e-12 * np.abs(C).max()) or np.linalg.eigvalsh(C)[0] <= 0:
        raise ValueError("covariance must be symmetric and positive definite")

    def function(X: jax.Array) -> jax.Array:
        return jnp.matmul(X, b, precision="highest")

    indices = _shares({(i,): share for i, share in enumerate(b * (C @ b))}, noise)

    def components(X: np.ndarray) -> dict[_Term, np.ndarray]:
        return {(i,): b[i] * X[:, i] for i in np.flatnonzero(b).tolist()}

    inputs = partial(_gaussian, C)
    return Problem("linear_gaussian", _numbered(p), inputs, function, noise, indices, components)


def product_gaussian(correlation: float = 0.5, *, noise: float = 0.0) -> Problem:
    """X1 X2 for standard Gaussian X, (n, 2): correlation turns interaction into main effects.

    >>> {term: round(S, 3) for term, S in product_gaussian(0.5).indices.items()}
    {(0,): 0.32, (1,): 0.32, (0, 1): 0.36}
    """
    R = _correlations(2, {(0, 1): _check_correlation(correlation)})
    parts: _Parts = {(0, 1): lambda x1, x2: x1 * x2}
    truth = _gaussian_truth(parts, lambda i, j: R[i, j], noise)
    inputs, function = partial(_gaussian, R), partial(_add, parts)
    return Problem("product_gaussian", _numbered(2), inputs, function, noise, *truth)


def li_rabitz(*, noise: float = 0.0) -> Problem:
    """Li and Rabitz's (2 X1 + 1)(3 X2 + 2) + (2 X2^2 + X2 + 3) + (3 X3^3 + 2 X3^2 + 2 X3 + 1).

    X, (n, 3), is centred Gaussian with deviations 0.2, 0.2 and 0.18, and corr(X1, X2) = 0.6.

    >>> {term: round(S, 3) for term, S in li_rabitz().indices.items()}
    {(0,): 0.448, (1,): 0.468, (2,): 0.076, (0, 1): 0.007}
    """
    deviations = np.array([0.2, 0.2, 0.18])
    C = _correlations(3, {(0, 1): 0.6}) * np.outer(deviations, deviations)
    parts: _Parts = {
        (0, 1): lambda x1, x2: (2 * x1 + 1) * (3 * x2 + 2),
        (1,): lambda x2: 2 * x2**2 + x2 + 3,
        (2,): lambda x3: 3 * x3**3 + 2 * x3**2 + 2 * x3 + 1,
    }
    truth = _gaussian_truth(parts, lambda i, j: C[i, j], noise)
    inputs, function = partial(_gaussian, C), partial(_add, parts)
    return Problem("li_rabitz", _numbered(3), inputs, function, noise, *truth)


def flood(dependent: bool = True, *, noise: float = 0.0) -> Problem:
    """The height in metres by which a river tops its dyke; X is (n, 8). No exact indices.

    The overflow is Zv + H - Hd - Cb, with depth H = (Q / (B Ks sqrt((Zm - Zv) / L)))^0.6.

        Q   highest flow of the year   Gumbel(1013, 558) cut to [500, 3000]
        Ks  Strickler coefficient      Normal(30, 8) cut below at 15
        Zv  downstream level           triangular on [49, 51]
        Zm  upstream level             triangular on [54, 56]
        Hd  dyke height                uniform on [7, 9]
        Cb  bank level                 triangular on [55, 56]
        L   length of the stretch      triangular on [4990, 5010]
        B   width of the river         triangular on [295, 305]

    If `dependent`, Gaussian copulas join (Q, Ks) at 0.5, and (Zv, Zm) and (L, B) at 0.3.

    >>> flood().names
    ('Q', 'Ks', 'Zv', 'Zm', 'Hd', 'Cb', 'L', 'B')
    """
    if not isinstance(dependent, bool | np.bool_):
        raise ValueError(f"dependent must be True or False, got {dependent!r}")
    R = _correlations(8, {(0, 1): 0.5, (2, 3): 0.3, (6, 7): 0.3} if dependent else {})

    def inputs(key: jax.Array, n: int) -> jax.Array:
        Q, Ks, Zv, Zm, Hd, Cb, L, B = _gaussian(R, key, n).T
        low, high = (math.exp(-math.exp((1013 - end) / 558)) for end in (500, 3000))
        columns = [
            1013 - 558 * jnp.log(-jnp.log(low + (high - low) * ndtr(Q))),
            # By the upper tail: the lower one rounds to 1 in float32, and gives infinity.
            30 - 8 * ndtri(ndtr(-Ks) * ndtr((30 - 15) / 8)),
            50 + _triangular(Zv),
            55 + _triangular(Zm),
            7 + 2 * ndtr(Hd),
            55.5 + 0.5 * _triangular(Cb),
            5000 + 10 * _triangular(L),
            300 + 5 * _triangular(B),
        ]
        return jnp.stack(columns, axis=1)

    def function(X: jax.Array) -> jax.Array:
        Q, Ks, Zv, Zm, Hd, Cb, L, B = jnp.asarray(X).T
        return (Zv - Cb) - Hd + (Q / (B * Ks * jnp.sqrt((Zm - Zv) / L))) ** 0.6

    return Problem("flood", ("Q", "Ks", "Zv", "Zm", "Hd", "Cb", "L", "B"), inputs, function, noise)


def sparse(p: int, correlation: float = 0.5, *, noise: float = 0.5) -> Problem:
    """Six active inputs spread among p >= 10. X, (n, p), is standard Gaussian, drawn in O(np).

    Inputs i and j have correlation `correlation ** |i - j|`. Three inputs have nonlinear main
    effects, and there are three interactions: of two of those inputs, of the third with its
    neighbour, and of two inputs that have no main effect at all.

    >>> [term for term in sparse(1000).indices if len(term) == 2]
    [(0, 222), (444, 445), (666, 999)]
    """
    _check_count("p", p, least=10)
    p, r = int(p), _check_correlation(correlation)
    a, b, c, d, e = (ninths * (p - 1) // 9 for ninths in (0, 2, 4, 6, 9))
    # A product of correlated inputs has main effects q (x^2 - 1), which the last part takes off.
    q = r ** (e - d) / (1 + r ** (2 * (e - d)))
    parts: _Parts = {
        (a,): lambda x: 1.5 * _xp(x).sin(1.5 * x),
        (b,): lambda x: 0.6 * x**2,
        (c,): lambda x: 1.2 * _xp(x).exp(x / 2),
        (a, b): lambda x, y: x * _xp(y).sin(y),
        (c, c + 1): lambda x, y: 0.8 * x * y,
        (d, e): lambda x, y: 0.8 * (x * y - q * (x**2 + y**2)),
    }
    truth = _gaussian_truth(parts, lambda i, j: r ** abs(i - j), noise)
    inputs, function = partial(_chain, r, p), partial(_add, parts)
    return Problem("sparse", _numbered(p), inputs, function, noise, *truth)


# Sampling


def _xp(x: Any) -> Any:
    """NumPy or jax.numpy, whichever x belongs to."""
    return x.__array_namespace__()


def _add(parts: _Parts, X: jax.Array) -> jax.Array:
    X = jnp.asarray(X)
    return jnp.asarray(sum(part(*(X[:, i] for i in term)) for term, part in parts.items()))


def _numbered(p: int) -> tuple[str, ...]:
    return tuple(f"X{i + 1}" for i in range(p))


def _correlations(p: int, pairs: dict[tuple[int, int], float]) -> np.ndarray:
    R = np.eye(p)
    for (i, j), r in pairs.items():
        R[i, j] = R[j, i] = r
    return R


def _gaussian(covariance: np.ndarray, key: jax.Array, n: int) -> jax.Array:
    white = jax.random.normal(key, (n, len(covariance)))
    return jnp.matmul(white, np.linalg.cholesky(covariance).T, precision="highest")


@partial(jax.jit, static_argnames=("r", "p", "n"))
def _chain(r: float, p: int, key: jax.Array, n: int) -> jax.Array:
    """A stationary AR(1) chain along each row, without its p x p covariance."""

    def step(previous: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        column = r * previous + math.sqrt(1 - r**2) * jax.random.normal(key, (n,))
        return column, column

    keys = jax.random.split(key, p + 1)
    return jax.lax.scan(step, jax.random.normal(keys[0], (n,)), keys[1:])[1].T


def _triangular(z: jax.Array) -> jax.Array:
    """Map a standard Gaussian to the symmetric triangular law on [-1, 1]."""
    return jnp.sign(z) * (1 - jnp.sqrt(2 * ndtr(-jnp.abs(z))))


# Exact indices, in float64 NumPy


def _shares(covariances: dict[_Term, float], noise: float) -> dict[_Term, float]:
    """Indices from every Cov(f_u, f), main effects first, less those that are rounding error."""
    signal = sum(covariances.values())
    variance = signal + _check_noise(noise) ** 2
    kept = [term for term, value in covariances.items() if abs(value) > 1e-10 * signal]
    return {u: float(covariances[u] / variance) for u in sorted(kept, key=lambda u: (len(u), u))}


def _product_indices(variances: np.ndarray, noise: float) -> dict[_Term, float]:
    """Indices of a product of independent factors with mean one and variances under one."""
    variance = np.prod(1 + variances) - 1 + _check_noise(noise) ** 2
    indices: dict[_Term, float] = {}
    level: dict[_Term, float] = {(): 1 / variance}
    # A term's index is below those of its subsets, so a small one need not be extended.
    while level := {
        (*term, i): float(S * variances[i])
        for term, S in level.items()
        for i in range(max(term, default=-1) + 1, len(variances))
        if S * variances[i] >= 1e-6
    }:
        indices |= level
    return indices


def _gaussian_truth(
    parts: _Parts, covariance: Callable[[int, int], float], noise: float, nodes: int = 24
) -> tuple[dict[_Term, float], _Components]:
    """Indices and components of a sum of parts in centred Gaussian inputs, by quadrature."""

    def block(rows: _Term, columns: _Term) -> np.ndarray:
        return np.array([[covariance(i, j) for j in columns] for i in rows])

    def with_f(u: _Term, g: Callable[..., Any]) -> float:
        """Cov(g, f), a part of f at a time, so that no grid has more than four axes."""
        total = 0.0
        for v, h in parts.items():
            if block(u, v).any():
                both = tuple(sorted({*u, *v}))
                points, weights = _quadrature(block(both, both), nodes)
                x = dict(zip(both, points))
                left, right = g(*(x[i] for i in u)), h(*(x[i] for i in v))
                total += weights @ ((left - weights @ left) * right)
        return total

    covariances: dict[_Term, float] = defaultdict(float)
    effects = {u: _main_effects(parts[u], block(u, u), nodes) for u in parts if len(u) == 2}
    for term, part in parts.items():
        covariances[term] += with_f(term, part)
        for i, effect in zip(term, effects.get(term, ())):
            moved = with_f((i,), effect)
            covariances[term] -= moved
            covariances[(i,)] += moved

    def components(X: np.ndarray) -> dict[_Term, np.ndarray]:
        found: dict[_Term, Any] = defaultdict(float)
        for term, part in parts.items():
            points, weights = _quadrature(block(term, term), nodes)
            found[term] += part(*X[:, term].T) - weights @ part(*points)
            for i, effect in zip(term, effects.get(term, ())):
                moved = effect(X[:, i])
                found[term] -= moved
                found[(i,)] += moved
        return dict(found)

    return _shares(covariances, noise), components


def _main_effects(
    part: Callable[..., Any], covariance: np.ndarray, nodes: int
) -> list[Callable[..., Any]]:
    """The projection of a function of two Gaussians on sums g(x) + h(y), as [g, h].

    Hermite polynomials of x and of y correlate only within a degree k, and there by r^k
    (Mehler's formula), so the projection is a 2 x 2 system a degree.
    """
    points, weights = _quadrature(covariance, nodes)
    scales = np.sqrt(np.diag(covariance))
    k = np.arange(1, nodes // 2 + 1)
    rk = (covariance[0, 1] / scales.prod()) ** k
    weighted = weights * part(*points)
    factorials = np.cumprod(k, dtype=float)  # the polynomials' squared norms
    moments = (weighted @ hermevander(points / scales[:, None], k[-1]))[:, 1:] / factorials
    series = (moments - rk * moments[::-1]) / (1 - rk**2)

    def effect(side: int, x: np.ndarray) -> Any:
        return hermeval(x / scales[side], [0, *series[side]])

    return [partial(effect, 0), partial(effect, 1)]


def _quadrature(covariance: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, (d, m), and weights, (m,), for means under a centred Gaussian law."""
    z, w = hermegauss(nodes)
    grid = np.indices((nodes,) * len(covariance)).reshape(len(covariance), -1)
    return np.linalg.cholesky(covariance) @ z[grid], (w / w.sum())[grid].prod(axis=0)


# Option checks


def _check_noise(noise: float) -> float:
    if not (isinstance(noise, Real) and 0 <= noise < math.inf):
        raise ValueError(f"noise must be a finite standard deviation, 0 or more, got {noise!r}")
    return float(noise)


def _check_correlation(correlation: float) -> float:
    if not (isinstance(correlation, Real) and -1 < correlation < 1):
        raise ValueError(f"correlation must be strictly between -1 and 1, got {correlation!r}")
    return float(correlation)


def _check_count(option: str, value: object, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{option} must be an integer, {least} or more, got {value!r}")


def _check_array(option: str, value: ArrayLike, ndim: int) -> np.ndarray:
    message = f"{option} must be a non-empty {ndim}-D array of finite numbers"
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if array.ndim != ndim or array.size == 0 or not np.isfinite(array).all():
        raise ValueError(message)
    return array
