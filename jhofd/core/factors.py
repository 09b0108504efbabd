"""Matrix factorisations that are safe to vmap."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

T = TypeVar("T")

# A larger triangle is inverted by halves.
LARGEST_BLOCK = 384


def _one_at_a_time_on_cpu(function: Callable[..., T]) -> Callable[..., T]:
    """In jaxlib 0.10 a batch of LAPACK calls waits on its own thread pool, and two can deadlock."""
    in_turn = jax.custom_batching.sequential_vmap(function)

    @functools.wraps(function)
    def wrapped(*arrays: Array) -> T:
        return lax.platform_dependent(*arrays, cpu=in_turn, default=function)

    return wrapped


@_one_at_a_time_on_cpu
def whiten(matrix: Array, values: Array) -> tuple[Array, Array]:
    """Solve L x = values, where matrix = L L'. Returns x and L's diagonal, or NaN on failure."""
    root = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return solve_triangular(root, values, lower=True), root.diagonal()


def _invert_lower(lower: Array) -> Array:
    """A solve against the identity would spend two thirds of its work on zeros."""
    if len(lower) <= LARGEST_BLOCK:
        return solve_triangular(lower, jnp.eye(len(lower), dtype=lower.dtype), lower=True)
    half = len(lower) // 2
    top, bottom = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
    corner = -bottom @ (lower[half:, :half] @ top)
    return jnp.block([[top, jnp.zeros_like(corner.T)], [corner, bottom]])


@_one_at_a_time_on_cpu
def inverse_factor(matrix: Array) -> Array:
    """The inverse of L, where matrix = L L'. It holds NaN on failure."""
    return _invert_lower(lax.linalg.cholesky(matrix, symmetrize_input=False))


@_one_at_a_time_on_cpu
def relative_eigen(matrix: Array, metric: Array) -> tuple[Array, Array]:
    """Solve matrix v = value * metric v: the values, ascending, and the vectors as rows."""
    inverse = inverse_factor(metric)
    values, vectors = jnp.linalg.eigh(inverse @ matrix @ inverse.T)
    return values, vectors.T @ inverse
