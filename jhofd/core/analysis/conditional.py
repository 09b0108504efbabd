"""Conditional variances c(A) = Var(E[f | X_A]), with no model of the inputs' law.

E[f | X_A] is taken as the projection of f on those atoms of one dictionary that depend only on the
inputs in A. So every c(A) comes from one covariance matrix, and one Cholesky factor of it gives
each increment to c along an order of the inputs.
"""

import jax.numpy as jnp
from jax import Array, lax

from ..arrays import divide, full_precision, membership, rounding
from ..bases.splines import raw_moments, smooth_basis
from ..factors import whiten

# An atom that keeps less than this many times the ridge is spanned by the earlier ones.
SPANNED = 100


@full_precision
def smooth_functions(
    splines: int, x: Array, weights: Array, order_statistics: Array, at: Array
) -> Array:
    """Centred orthonormal functions of the numbers x (n,), smoothest first, at the points `at`."""
    numeric, sizes = jnp.array(False), {"splines": splines, "size": splines, "block": len(x)}
    return smooth_basis(*raw_moments(x, weights, order_statistics, numeric, **sizes), numeric)(at)[
        1:
    ]


@full_precision
def moments(functions: Array, factors: Array, weights: Array) -> Array:
    """Weighted sums (atoms, atoms) of products of atoms over some rows.

    `functions` is (count, rows), and each atom is the product of the two that `factors`
    (atoms, 2) names. Atom 0 is the constant, and atom 1 is f.
    """
    functions = functions.astype(weights.dtype)
    atoms = functions[factors[:, 0]] * functions[factors[:, 1]] * jnp.sqrt(weights)[None]
    return atoms @ atoms.T


@full_precision
def increments(sums: Array, inputs: Array, size: Array, ranks: Array) -> Array:
    """What each step of some orders adds to c, (orders, steps).

    Args:
        sums: the `moments` over all rows, whose weights sum to one.
        inputs: (atoms, steps), the inputs on which each atom depends. The atoms together span f.
        size: the number of independent rows. An atom explains one part in that many by chance.
        ranks: (orders, steps), the step at which each input becomes known.
    """
    steps = inputs.shape[1]
    covariance = (sums - jnp.outer(sums[0], sums[0]))[1:, 1:]
    ridge = rounding(sums)
    varies = covariance.diagonal() > ridge * sums.diagonal()[1:]
    scale = jnp.sqrt(divide(1.0, jnp.where(varies, covariance.diagonal(), 0)))
    correlation = covariance * jnp.outer(scale, scale)
    gram = correlation[1:, 1:] + ridge * jnp.eye(len(sums) - 2, dtype=sums.dtype)

    def along(rank: Array) -> Array:
        known_at = jnp.where(inputs[2:], rank[None], 0).max(1)
        order = jnp.argsort(known_at)
        parts, pivots = whiten(gram[order][:, order], correlation[1:, 0][order])
        so_far = membership(known_at[order], steps, sums).cumsum(0)
        spent = so_far @ (pivots**2 > SPANNED * ridge).astype(sums.dtype)
        # As in the adjusted R^2, the residual is scaled up for the degrees of freedom spent.
        left = (1 - so_far @ parts**2) * size / (size - spent).clip(1)
        return -jnp.diff(left, prepend=1)

    return covariance[0, 0] * lax.map(along, ranks)
