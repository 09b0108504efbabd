"""Ridge regression under a given prior, for a y of about unit variance."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ...arrays import Leaf, pytree, rounding
from ...dictionary.sample import Moments
from ...dictionary.terms import Atoms
from ...factors import inverse_factor

# A larger penalty leaves a coefficient at zero just as well, and only costs digits.
MOST_PENALTY = 100.0
# The least share of the rows that is taken to be left for estimating the noise.
LEAST_FREEDOM = 0.02


def smallest_ridge(like: Leaf) -> float:
    """The penalty that keeps a factorisation sound in this precision."""
    return rounding(like) / 6


def smallest_noise(like: Leaf) -> float:
    """The residual variance that second moments can still resolve in this precision."""
    return rounding(like) / 12


@pytree
class Posterior:
    """The coefficients of some atoms, given their prior."""

    atoms: Atoms
    coefficients: Leaf
    mean: Leaf
    """Of the atoms."""
    y_mean: Leaf
    root: Leaf
    """The inverse Cholesky factor of covariance + penalty; zero for an atom with no owner."""
    penalty: Leaf
    noise: Leaf
    """The noise variance."""
    ridge: Leaf
    """The smallest penalty."""

    @staticmethod
    def empty(slots: int, order: int, dtype: np.dtype) -> "Posterior":
        """No atom at all, in NumPy arrays: making it compiles nothing."""
        factors, zeros = np.zeros((slots, order), np.int32), np.zeros(slots, dtype)
        atoms = Atoms(factors, factors, np.full(slots, -1, np.int32), factors[:, 0])
        zero, one, ridge = (np.array(x, dtype) for x in (0, 1, smallest_ridge(zeros)))
        return Posterior(atoms, zeros, zeros, zero, np.diag(zeros), zeros + 1, one, ridge)

    @property
    def determined(self) -> Array:
        """The share of each coefficient that the data determine: its degrees of freedom."""
        share = 1 - self.penalty * (self.root**2).sum(0)
        return jnp.where(self.atoms.owner >= 0, share.clip(0), 0)

    def solve(self, values: Array) -> Array:
        """values (..., atoms) times the inverse of covariance + penalty."""
        return values @ self.root.T @ self.root


def solve(
    atoms: Atoms, moments: Moments, log_variance: Array, size: Array, noise: Array, ridge: Array
) -> Posterior:
    """Ridge regression on the atoms that have an owner, as if from `size` rows."""
    used = atoms.owner >= 0
    penalty = (noise / size * jnp.exp(-log_variance)).clip(
        ridge * (1 + moments.covariance.diagonal()), MOST_PENALTY * noise.clip(1)
    )
    penalty = jnp.where(used, penalty, 1)
    system = jnp.where(used[:, None] & used[None], moments.covariance, 0) + jnp.diag(penalty)
    root = inverse_factor(system) * used[None]
    coefficients = (root @ moments.cross) @ root
    return Posterior(atoms, coefficients, moments.mean, moments.y_mean, root, penalty, noise, ridge)


def noise_variance(model: Posterior, moments: Moments, size: Array) -> Array:
    """The residual variance for each degree of freedom left."""
    used = (model.determined.sum() + 1) / size
    fitted = model.coefficients @ (moments.cross + model.penalty * model.coefficients)
    # The square keeps a fit of few rows from sliding into interpolation, where no noise shows.
    return (moments.y_variance - fitted) / (1 - used - used**2).clip(LEAST_FREEDOM)
