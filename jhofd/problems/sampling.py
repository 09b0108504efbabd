"""What the problems' samplers and functions share."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

Term = tuple[int, ...]
# A function as a sum of parts in one or two inputs. Parts take JAX and NumPy arrays alike, so
# that one definition serves both the sampler and the float64 quadrature.
Parts = dict[Term, Callable[..., Any]]


def namespace(x: Any) -> Any:
    """NumPy or jax.numpy, whichever x belongs to."""
    return x.__array_namespace__()


def add_parts(parts: Parts, X: jax.Array) -> jax.Array:
    X = jnp.asarray(X)
    return jnp.asarray(sum(part(*(X[:, i] for i in term)) for term, part in parts.items()))


def numbered(p: int) -> tuple[str, ...]:
    return tuple(f"X{i + 1}" for i in range(p))


def correlation_matrix(p: int, pairs: dict[tuple[int, int], float]) -> np.ndarray:
    R = np.eye(p)
    for (i, j), r in pairs.items():
        R[i, j] = R[j, i] = r
    return R


def gaussian(covariance: np.ndarray, key: jax.Array, n: int) -> jax.Array:
    white = jax.random.normal(key, (n, len(covariance)))
    return jnp.matmul(white, np.linalg.cholesky(covariance).T, precision="highest")


@partial(jax.jit, static_argnames=("r", "p", "n"))
def chain(r: float, p: int, key: jax.Array, n: int) -> jax.Array:
    """A stationary AR(1) chain along each row, without its p x p covariance."""

    def step(previous: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        column = r * previous + math.sqrt(1 - r**2) * jax.random.normal(key, (n,))
        return column, column

    keys = jax.random.split(key, p + 1)
    return jax.lax.scan(step, jax.random.normal(keys[0], (n,)), keys[1:])[1].T


def triangular(z: jax.Array) -> jax.Array:
    """Map a standard Gaussian to the symmetric triangular law on [-1, 1]."""
    return jnp.sign(z) * (1 - jnp.sqrt(2 * ndtr(-jnp.abs(z))))


def uniform(low: float, high: float) -> dict[str, Any]:
    """A law file's entry."""
    return {"law": "uniform", "low": low, "high": high}


def normal(mean: float, sd: float) -> dict[str, Any]:
    """A law file's entry."""
    return {"law": "normal", "mean": mean, "sd": sd}


def chain_matrix(r: float, p: int) -> np.ndarray:
    """The correlations r ** |i - j|."""
    return r ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
