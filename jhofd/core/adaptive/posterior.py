"""Ridge regression under a given prior, for a y of unit variance."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import Leaf, pytree
from ..dictionary.sample import Moments
from ..dictionary.terms import Atoms
from ..factors import whiten

# A prior's strength is its variance over noise / n: above 1, the data outweigh it.
WEAKEST = 0.01
SMALLEST_RIDGE = 4e-6
SMALLEST_NOISE = 2e-6


@pytree
class Posterior:
    """The coefficients of some atoms, given their prior."""

    atoms: Atoms
    coefficients: Leaf
    intercept: Leaf
    root: Leaf
    """The inverse Cholesky factor of covariance + penalty."""
    penalty: Leaf
    noise: Leaf
    """The noise variance."""
    ridge: Leaf
    """The smallest penalty, which keeps the factorisation sound in float32."""

    @staticmethod
    def empty(atoms: Atoms, noise: Leaf, ridge: Leaf) -> "Posterior":
        """These atoms, all with coefficient zero."""
        zeros = np.zeros(len(atoms.owner), noise.dtype)
        return Posterior(atoms, zeros, 0 * noise, np.diag(zeros + 1), zeros + 1, noise, ridge)


def solve(
    atoms: Atoms, moments: Moments, log_variance: Array, size: Array, noise: Array, ridge: Array
) -> Posterior:
    """Ridge regression on the atoms that have an owner, as if from `size` rows."""
    used = atoms.owner >= 0
    penalty = (noise / size * jnp.exp(-log_variance)).clip(
        ridge * (1 + moments.covariance.diagonal()), 1 / WEAKEST
    )
    penalty = jnp.where(used, penalty, 1)
    system = jnp.where(used[:, None] & used[None], moments.covariance, 0) + jnp.diag(penalty)
    root, _ = whiten(system, jnp.eye(len(used), dtype=noise.dtype))
    coefficients = (root @ jnp.where(used, moments.cross, 0)) @ root
    intercept = moments.y_mean - moments.mean @ coefficients
    return Posterior(atoms, coefficients, intercept, root, penalty, noise, ridge)


def determined(model: Posterior) -> Array:
    """The share of each coefficient that the data determine: its degrees of freedom."""
    return (1 - model.penalty * (model.root**2).sum(0)).clip(0)


def noise_variance(model: Posterior, moments: Moments, size: Array, spent: int = 1) -> Array:
    """The residual variance for each degree of freedom left.

    A fit under bootstrap weights has `spent` each of its own twice.
    """
    used = spent * (determined(model).sum() + 1) / size
    fitted = model.coefficients @ (moments.cross + model.penalty * model.coefficients)
    # The square keeps a fit of few rows from sliding into interpolation, where no noise shows.
    left = (1 - used - used**2).clip(0.02)
    return ((moments.y_variance - fitted) / left).clip(SMALLEST_NOISE)
