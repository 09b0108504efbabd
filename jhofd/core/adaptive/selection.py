"""Which terms stay: the evidence for each, against the prior odds of its order."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from ..arrays import membership
from ..dictionary.terms import Atoms, orders, strictly_within
from ..factors import whiten
from .posterior import Posterior

EXTRA_TOLL = 2.0
LOWEST_TOLL = 2.0
# A share of the variance too small to matter. Without noise, any error of the basis is significant.
NEGLIGIBLE = 1e-5
# Squared correlations between two terms' coefficients above which one can stand in for the other.
COUPLED = 0.1


def tolls(terms: Array, possible: Array, joining: int = 0) -> Array:
    """The evidence, as twice a log likelihood ratio, that a term of order 0, 1, ... must bring.

    It is the prior odds against one more of the `possible` terms of that order, and so falls as
    the model proves dense.
    """
    held = membership(orders(terms), len(possible), possible).sum(1) + joining
    return (2 * jnp.log((possible - held + 1).clip(1) / held.clip(1)) + EXTRA_TOLL).clip(
        LOWEST_TOLL
    )


def evidence(model: Posterior, terms: int, size: Array) -> tuple[Array, Array]:
    """Twice the log likelihood ratio of each term given the others, and which are coupled."""
    owner = model.atoms.owner
    scaled = model.root * jnp.sqrt(model.penalty)[None]
    shrink = scaled.T @ scaled  # posterior over prior covariance
    own = jnp.where(owner[:, None] == owner[None], shrink, 0)
    own += 1e-5 * jnp.diag(own.diagonal())
    whitened, pivots = whiten(own, model.coefficients * jnp.sqrt(model.penalty))
    sums = membership(owner, terms, size)
    gain = size / model.noise * (sums @ whitened**2 - NEGLIGIBLE) + 2 * sums @ jnp.log(pivots)
    relative = sums / shrink.diagonal()[None]
    return gain, relative @ shrink**2 @ relative.T > COUPLED


def doomed(terms: Array, gain: Array, coupled: Array, possible: Array) -> Array:
    """The terms to drop now: those that fail their toll, and are the worst of their rivals.

    A term stays while a larger one holds it. Rivals go one at a time, as each may fail only
    because the other is there.
    """
    order = orders(terms)
    surplus = gain - tolls(terms, possible)[order]
    failing = (order > 0) & (surplus < 0) & ~strictly_within(terms).any(0)
    surplus -= 0.02 * jnp.arange(len(terms), dtype=gain.dtype) / len(terms)
    return failing & ~(coupled & failing[None] & (surplus[None] < surplus[:, None])).any(1)


def without(terms: Array, atoms: Atoms, dropped: Array) -> tuple[Array, Atoms]:
    """Empty the slots of the dropped terms and disown their atoms."""
    owner = jnp.where(dropped[atoms.owner], -1, atoms.owner)
    return jnp.where(dropped[:, None], -1, terms), replace(atoms, owner=owner)
