"""Leave-one-out residuals: the error to expect on new rows, and how noisy each term's rows are."""

import jax.numpy as jnp
from jax import Array

from ..arrays import Leaf, divide, membership, pytree
from ..dictionary.sample import Moments, Sample
from .posterior import Posterior


@pytree
class Validation:
    """What the residuals say when each row is predicted from the others."""

    error: Leaf
    """Their mean square."""
    inflation: Leaf
    """(terms,): the sandwich variance of each term's fit over the usual one, or 1 if less.

    It is large for a term that rests on an outlier, or on rows that are noisier than the rest.
    """


def leave_one_out(
    sample: Sample, y: Array, model: Posterior, moments: Moments, terms: int, size: Array
) -> Validation:
    """Validate a model with `terms` slots, given the moments that it was fitted to."""
    owner = model.atoms.owner
    root = jnp.where(owner[:, None] >= 0, model.root, 0)
    # Applied to whitened atoms, these give the part of each term that no other could supply.
    pull = divide(model.coefficients, (root**2).sum(0))
    directions = (membership(owner, terms, y) * pull[None]) @ root.T
    directions = divide(directions, abs(directions).max(1, keepdims=True))

    def block(rows: Sample, y: Array) -> tuple[Array, Array, Array]:
        w, values = rows.weights, rows.design(model.atoms) - moments.mean[:, None]
        whitened = root @ values
        leverage = w * (1 + (whitened**2).sum(0))
        residual = y - moments.y_mean - model.coefficients @ values
        square = w * (residual / (1 - leverage).clip(1e-3)) ** 2
        reach = (directions @ whitened) ** 2
        return square.sum(), reach @ (w * square), reach @ w

    error, sandwich, usual = sample.sum(block, 2 * sample.design_cost(model.atoms), y)
    return Validation(error, divide(size * sandwich, model.noise * usual).clip(1))
