"""Proposed terms join the model, with first priors that are wide enough for what was seen."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import Leaf, pytree
from ..bases.splines import SmoothBasis
from ..dictionary.plan import Plan
from ..dictionary.terms import menu_frequencies, merge, orders, subsets
from ..stages import stage
from .proposal import Proposals
from .regression.selection import Selection


@pytree
class Admission:
    """The terms of the next refit."""

    selection: Selection
    new: Leaf
    """Whether each term has just entered."""
    terms: Leaf
    atoms: Leaf
    """The slots that they need."""
    news: Leaf
    """Whether anything was proposed, or the priors expect much of atoms not yet fitted."""


@stage(static=2, effort=1)
def admit(
    plan: Plan,
    slots: int,
    basis: SmoothBasis,
    held: Selection,
    proposals: Proposals,
    noise: Array,
    size: Array,
) -> Admission:
    """Add the proposed terms and all those within them."""
    config, parts, count = plan.config, subsets(plan.order), len(proposals.term)
    unit = noise / size

    def within(factors: Array, fill: float) -> Array:
        padded = jnp.pad(factors, ((0, 0), (0, 1)), constant_values=fill)
        return padded[:, parts].reshape(-1, plan.order)

    def each(values: Array) -> Array:
        return values.repeat(len(parts))

    inputs, sizes = proposals.term.clip(0), np.tile((parts < plan.order).sum(1), count)
    term = within(proposals.term, -1)
    term = jnp.where((orders(term) == sizes)[:, None], term, -1)
    terms, previous, needed = merge(held.terms, term, slots)
    log_frequency, exists = menu_frequencies(plan, terms, basis)

    # A whole category reaches to its last function, and the numeric input beside it to its line.
    known = basis.log_frequency
    last = jnp.where(basis.categorical, known.max(1, where=jnp.isfinite(known), initial=0), 0)
    rough = within(jnp.where(proposals.index < 0, last[inputs], known[inputs, proposals.index]), 0)
    # A pure interaction of correlated inputs is a product less functions of twice its frequency.
    itself = sizes == each(orders(proposals.term))
    variance = jnp.where(itself, each(proposals.variance), each(proposals.spill))
    rough += jnp.where(itself[:, None] | (term < 0), 0, np.log(2))
    asked = (terms[:, None] == term[None]).all(-1) & (term[:, 0] >= 0)[None]
    asked &= (itself | (variance > config.first_strength * unit))[None]
    widened = (asked & ~each(proposals.bare)[None]).any(1) | (previous < 0) & ~asked.any(1)

    # Each proposal opens the atoms up to a little rougher than its own, at its own strength.
    limit = jnp.where(asked[..., None], rough[None], 0).max(1)
    excess = (log_frequency - limit[:, None]).clip(0).sum(-1)
    ceiling = jnp.where(orders(terms) == 1, *config.opened_frequencies)[:, None]
    opened = jnp.where(widened[:, None], excess < ceiling, asked.any(1)[:, None] & (excess == 0))
    pooled = (asked & each(proposals.pooled)[None]).any(1) | (previous >= 0) & held.pooled[previous]
    pooled &= ~widened & ((previous < 0) | held.pooled[previous])
    level = jnp.where(asked, variance[None], 0).sum(1) + config.first_strength * unit * ~pooled
    least = jnp.log(config.least_strength * unit)
    wide = jnp.maximum(
        jnp.log(level)[:, None] - config.roughness_penalty * excess, least + np.log(2)
    )
    kept = jnp.where(previous[:, None] >= 0, held.log_variance[previous], -jnp.inf)
    log_variance = jnp.maximum(kept, jnp.where(opened, wide, -jnp.inf))
    wanted = exists & (log_variance > least)
    evidence = jnp.where(previous >= 0, held.evidence[previous], 0)
    selection = Selection(terms, log_variance, wanted, pooled, evidence)
    new = (previous < 0) & (terms[:, 0] >= 0)
    unseen = jnp.where(wanted & ~held.wanted[previous], jnp.exp(kept), 0).sum()
    news = (
        (proposals.term >= 0).any() | (unseen > config.tolerance * noise) | (held.terms < 0).all()
    )
    return Admission(selection, new, needed, wanted.sum(dtype=jnp.int32), news)
