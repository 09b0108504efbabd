"""Problems whose indices are known exactly."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf, ndtr
from numpy.typing import ArrayLike

from .checks import check_array, check_correlation, check_count
from .conditional import by_quadrature
from .problem import Problem
from .sampling import (
    Parts,
    Term,
    add_parts,
    chain,
    chain_matrix,
    correlation_matrix,
    gaussian,
    namespace,
    normal,
    numbered,
    uniform,
)
from .truth import gaussian_truth, product_indices, shares_of


def ishigami(correlation: float = 0.0, *, noise: float = 0.0) -> Problem:
    """sin X1 + 7 sin^2 X2 + 0.1 X3^4 sin X1, with X, (n, 3), uniform on [-pi, pi].

    `correlation` is that of a Gaussian copula on X1 and X3.

    >>> {term: round(S, 3) for term, S in ishigami().indices.items()}
    {(0,): 0.314, (1,): 0.442, (0, 2): 0.244}
    """
    R = correlation_matrix(3, {(0, 2): check_correlation(correlation)})
    parts: Parts = {
        (1,): lambda x2: 7 * namespace(x2).sin(x2) ** 2,
        (0, 2): lambda x1, x3: namespace(x1).sin(x1) * (1 + 0.1 * x3**4),
    }

    def inputs(key: jax.Array, n: int) -> jax.Array:
        return math.pi * erf(gaussian(R, key, n) / math.sqrt(2))

    def on_range(z: np.ndarray) -> np.ndarray:
        return math.pi * np.vectorize(math.erf)(z / math.sqrt(2))

    def latent(part: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *z: part(*map(on_range, z))

    # Transforming each input on its own leaves the indices as they are.
    in_latent = {term: latent(part) for term, part in parts.items()}
    indices, at_latent = gaussian_truth(in_latent, lambda i, j: R[i, j], noise, nodes=200)

    def components(X: np.ndarray) -> dict[Term, np.ndarray]:
        # Rounding can put a row on an end of the range, where its latent value is infinite.
        margin = np.finfo(np.float32).eps
        ranks = (X / (2 * math.pi) + 0.5).clip(margin, 1 - margin)
        return at_latent(np.vectorize(NormalDist().inv_cdf)(ranks))

    function = partial(add_parts, parts)
    return Problem(
        "ishigami",
        numbered(3),
        inputs,
        function,
        noise,
        indices,
        components,
        [uniform(-math.pi, math.pi)] * 3,
        R.copy,
        by_quadrature(in_latent, R),
    )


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
    shift, r = check_array("a", a, ndim=1), check_correlation(correlation)
    if shift.min() < 0:
        raise ValueError(f"a must not be negative, got {a!r}")
    p = len(shift)

    def inputs(key: jax.Array, n: int) -> jax.Array:
        return ndtr(chain(r, p, key, n))

    def function(X: jax.Array) -> jax.Array:
        row = jnp.asarray(shift[None])
        return jnp.prod((jnp.abs(4 * X - 2) + row) / (1 + row), axis=1)

    variances = 1 / (3 * (1 + shift) ** 2)
    indices = product_indices(variances, noise)

    def components(X: np.ndarray) -> dict[Term, np.ndarray]:
        factors = (np.abs(4 * X - 2) - 1) / (1 + shift)
        return {term: factors[:, term].prod(axis=1) for term in indices}

    def closed(A: Term) -> float:
        return float(np.prod(1 + variances[list(A)]) - 1)

    marginals, R = [uniform(0, 1)] * p, partial(chain_matrix, r, p)
    problem = Problem("g_sobol", numbered(p), inputs, function, noise, None, None, marginals, R)
    return problem if r else replace(problem, indices=indices, components=components, closed=closed)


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
    b = check_array("coefficients", coefficients, ndim=1)
    if not b.any():
        raise ValueError("coefficients must not all be zero")
    p = len(b)
    if covariance is None:
        covariance = chain_matrix(0.5, p)
    C = check_array("covariance", covariance, ndim=2)
    if C.shape != (p, p):
        raise ValueError(f"covariance must be {p} x {p}, to match coefficients, got {C.shape}")
    if not np.allclose(C, C.T, atol=1e-12 * np.abs(C).max()) or np.linalg.eigvalsh(C)[0] <= 0:
        raise ValueError("covariance must be symmetric and positive definite")

    def function(X: jax.Array) -> jax.Array:
        return jnp.matmul(X, b, precision="highest")

    indices = shares_of({(i,): share for i, share in enumerate(b * (C @ b))}, noise)

    def components(X: np.ndarray) -> dict[Term, np.ndarray]:
        return {(i,): b[i] * X[:, i] for i in np.flatnonzero(b).tolist()}

    def closed(A: Term) -> float:
        own = C[list(A)] @ b
        return float(own @ np.linalg.solve(C[np.ix_(A, A)], own))

    inputs, truth = partial(gaussian, C), (indices, components)
    return Problem(
        "linear_gaussian", numbered(p), inputs, function, noise, *truth, *_normal_law(C), closed
    )


def product_gaussian(correlation: float = 0.5, *, noise: float = 0.0) -> Problem:
    """X1 X2 for standard Gaussian X, (n, 2): correlation turns interaction into main effects.

    >>> {term: round(S, 3) for term, S in product_gaussian(0.5).indices.items()}
    {(0,): 0.32, (1,): 0.32, (0, 1): 0.36}
    """
    R = correlation_matrix(2, {(0, 1): check_correlation(correlation)})
    parts: Parts = {(0, 1): lambda x1, x2: x1 * x2}
    truth = gaussian_truth(parts, lambda i, j: R[i, j], noise)
    inputs, function = partial(gaussian, R), partial(add_parts, parts)
    return Problem(
        "product_gaussian",
        numbered(2),
        inputs,
        function,
        noise,
        *truth,
        *_normal_law(R),
        by_quadrature(parts, R),
    )


def li_rabitz(*, noise: float = 0.0) -> Problem:
    """Li and Rabitz's (2 X1 + 1)(3 X2 + 2) + (2 X2^2 + X2 + 3) + (3 X3^3 + 2 X3^2 + 2 X3 + 1).

    X, (n, 3), is centred Gaussian with deviations 0.2, 0.2 and 0.18, and corr(X1, X2) = 0.6.

    >>> {term: round(S, 3) for term, S in li_rabitz().indices.items()}
    {(0,): 0.448, (1,): 0.468, (2,): 0.076, (0, 1): 0.007}
    """
    deviations = np.array([0.2, 0.2, 0.18])
    C = correlation_matrix(3, {(0, 1): 0.6}) * np.outer(deviations, deviations)
    parts: Parts = {
        (0, 1): lambda x1, x2: (2 * x1 + 1) * (3 * x2 + 2),
        (1,): lambda x2: 2 * x2**2 + x2 + 3,
        (2,): lambda x3: 3 * x3**3 + 2 * x3**2 + 2 * x3 + 1,
    }
    truth = gaussian_truth(parts, lambda i, j: C[i, j], noise)
    inputs, function = partial(gaussian, C), partial(add_parts, parts)
    return Problem(
        "li_rabitz",
        numbered(3),
        inputs,
        function,
        noise,
        *truth,
        *_normal_law(C),
        by_quadrature(parts, C),
    )


def sparse(p: int, correlation: float = 0.5, *, noise: float = 0.5) -> Problem:
    """Six active inputs spread among p >= 10. X, (n, p), is standard Gaussian, drawn in O(np).

    Inputs i and j have correlation `correlation ** |i - j|`. Three inputs have nonlinear main
    effects, and there are three interactions: of two of those inputs, of the third with its
    neighbour, and of two inputs that have no main effect at all.

    >>> [term for term in sparse(1000).indices if len(term) == 2]
    [(0, 222), (444, 445), (666, 999)]
    """
    check_count("p", p, least=10)
    p, r = int(p), check_correlation(correlation)
    a, b, c, d, e = (ninths * (p - 1) // 9 for ninths in (0, 2, 4, 6, 9))
    # A product of correlated inputs has main effects q (x^2 - 1), which the last part takes off.
    q = r ** (e - d) / (1 + r ** (2 * (e - d)))
    parts: Parts = {
        (a,): lambda x: 1.5 * namespace(x).sin(1.5 * x),
        (b,): lambda x: 0.6 * x**2,
        (c,): lambda x: 1.2 * namespace(x).exp(x / 2),
        (a, b): lambda x, y: x * namespace(y).sin(y),
        (c, c + 1): lambda x, y: 0.8 * x * y,
        (d, e): lambda x, y: 0.8 * (x * y - q * (x**2 + y**2)),
    }
    truth = gaussian_truth(parts, lambda i, j: r ** abs(i - j), noise)
    inputs, function = partial(chain, r, p), partial(add_parts, parts)
    law = [normal(0, 1)] * p, partial(chain_matrix, r, p)
    return Problem("sparse", numbered(p), inputs, function, noise, *truth, *law)


def _normal_law(covariance: np.ndarray) -> tuple[list[dict[str, Any]], Callable[[], np.ndarray]]:
    sd = np.sqrt(covariance.diagonal())
    return [normal(0, own) for own in sd], lambda: covariance / np.outer(sd, sd)
