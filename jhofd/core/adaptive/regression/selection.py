"""Which terms stay: each one's Bayes factor, against the prior odds of its order.

Evidence and thresholds are twice a log Bayes factor, and twice the log of prior odds.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from ...arrays import Leaf, divide, membership, pytree, rounding
from ...config import Config
from ...dictionary.terms import Atoms, orders, strictly_within
from ...factors import whiten
from .posterior import Posterior


@pytree
class Selection:
    """The model's terms."""

    terms: Leaf
    """(slots, order)."""
    log_variance: Leaf
    """(slots, entries): the prior of every atom on each term's menu."""
    wanted: Leaf
    """(slots, entries): the atoms of the refit, whose priors were strong enough to matter."""
    pooled: Leaf
    """Whether a term is a bare line of the dense background, whose terms stand or fall together."""
    evidence: Leaf


@pytree
class Evidence:
    """For each term given the others, if every row were as noisy as the average one."""

    fit: Leaf
    occam: Leaf
    """Twice the log of the Occam factor, which the fit must make up for."""
    freedom: Leaf
    rivals: Leaf
    """(terms, terms): whether one can replace the other."""

    def given(self, sandwich: Leaf) -> Array:
        """The evidence if each term's own rows are so many times as noisy."""
        # More noise leaves each prior less to learn, but a degree of freedom always costs one.
        occam = self.occam - self.freedom * jnp.log(sandwich)
        return self.fit / sandwich - jnp.maximum(occam, jnp.minimum(self.occam, self.freedom))


def thresholds(config: Config, terms: Array, possible: Array, joining: int = 0) -> Array:
    """The evidence that a term of order 0, 1, ... must bring.

    It is the prior odds against one more of the `possible` terms of that order, under a uniform
    prior on their number (Scott and Berger, 2010). So it falls as the model proves dense.
    """
    held = membership(orders(terms), len(possible), possible).sum(1) + joining
    odds = (possible - held + 1).clip(1) / held.clip(1)
    return 2 * jnp.log(odds.clip(1)) + config.extra_threshold


def singly(terms: Array, pooled: Array) -> Array:
    """The terms that are held on their own evidence. Only those change the prior odds."""
    return jnp.where(pooled[:, None], -1, terms)


def weigh(config: Config, model: Posterior, pooled: Array, size: Array) -> Evidence:
    """Weigh the terms by the Savage-Dickey ratio. The `pooled` ones share one Bayes factor."""
    owner, terms = model.atoms.owner, len(pooled)
    group = jnp.where(pooled[owner] & (owner >= 0), terms, owner)
    scaled = model.root * jnp.sqrt(model.penalty)[None]
    shrink = scaled.T @ scaled  # posterior over prior covariance
    own = jnp.where(group[:, None] == group[None], shrink, 0)
    own += jnp.diag(jnp.where(owner >= 0, rounding(own) / 2 * own.diagonal(), 1))
    whitened, pivots = whiten(own, model.coefficients * jnp.sqrt(model.penalty))
    sums = membership(owner, terms, size)
    fit = size / model.noise * (sums @ whitened**2 - config.negligible)
    relative = divide(sums, shrink.diagonal()[None])
    rivals = relative @ shrink**2 @ relative.T > config.rivalry
    return Evidence(fit, -2 * sums @ jnp.log(pivots), sums @ (1 - shrink.diagonal()), rivals)


def failing(terms: Array, evidence: Array, threshold: Array) -> Array:
    """Whether each term is under the threshold of its order, and no larger one holds it."""
    order = orders(terms)
    return (order > 0) & (evidence < threshold[order]) & ~strictly_within(terms).any(0)


def prune(
    config: Config, terms: Array, atoms: Atoms, evidence: Array, rivals: Array, threshold: Array
) -> tuple[Array, Atoms, Array]:
    """Drop the terms that fail their threshold and are the worst of their rivals.

    A term stays while a larger one holds it. Rivals go one at a time, as each may fail only
    because the other is there. Returns the terms, their atoms, and whether any went.
    """
    surplus, fails = evidence - threshold[orders(terms)], failing(terms, evidence, threshold)
    # Of two that tie up to rounding, the later one goes.
    surplus -= np.linspace(0, config.tolerance, len(terms), dtype=surplus.dtype)
    dropped = fails & ~(rivals & fails[None] & (surplus[None] < surplus[:, None])).any(1)
    owner = jnp.where(dropped[atoms.owner], -1, atoms.owner)
    return jnp.where(dropped[:, None], -1, terms), replace(atoms, owner=owner), dropped.any()
