"""The hierarchically orthogonal Gram-Schmidt step: solve A lambda = D for many terms at once."""

import jax.numpy as jnp
from jax import Array, lax

from .arrays import divide, rounding


def project(gram: Array, cross: Array, scale: Array | None = None) -> tuple[Array, Array]:
    """Project atoms on the functions of lower order.

    `gram` is A, (m, m, ...), and `cross` is D, (m, atoms, ...). The terms stand on the trailing
    axes, where thousands of small systems vectorise well. A function that the earlier ones span,
    up to rounding relative to `scale` (its own squared norm), gets coefficient zero: so a
    singular A still gives the projection. Returns lambda, shaped like D, and the mask (m, ...) of
    the functions that were independent.
    """
    m = len(gram)
    position = jnp.arange(m)
    floor = rounding(gram) * (gram[position, position] if scale is None else scale)

    def eliminate(system: Array, k: Array) -> tuple[Array, Array]:
        row, column = system[k], system[:, k]
        independent = row[k] > floor[k]
        row = row * divide(1.0, jnp.where(independent, row[k], 0))[None]
        is_pivot = (position == k).reshape(m, *[1] * row.ndim)
        return jnp.where(is_pivot, row[None], system - column[:, None] * row[None]), independent

    solved, independent = lax.scan(eliminate, jnp.concatenate([gram, cross], 1), position)
    return solved[:, m:], independent


def inverse_norm(variance: Array, square: Array) -> Array:
    """What makes an atom a unit vector, or zero if the projection left only rounding error.

    `variance` is the atom's own and `square` the mean square of the product that it came from.
    """
    return jnp.sqrt(divide(1.0, jnp.where(variance > rounding(square) * square, variance, 0)))
