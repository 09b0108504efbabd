"""The row weights of a Bayesian bootstrap (Rubin, 1981)."""

import jax
import jax.numpy as jnp
from jax import Array

from ..arrays import Leaf


def replicate_key(seed: Leaf, number: Leaf) -> Array:
    """The key from which a replicate draws its weights."""
    return jax.random.fold_in(jax.random.key(seed), number)


def reweighted(weights: Array, key: Array, clusters: Array | None = None) -> Array:
    """A replicate's row weights. Padding at the end changes no other row's draw."""
    # Dirichlet weights repeat no row and leave none out, so no replicate loses a category.
    draws = jax.random.exponential(key, weights.shape, jnp.float32).astype(weights.dtype)
    weights *= draws if clusters is None else draws[clusters]
    return weights / weights.sum()
