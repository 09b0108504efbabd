"""From a fitted function to its hierarchically orthogonal components, by HOGS in Gram space.

An interaction is projected on the *head* of each term within it, that term's smoothest atoms, and
on its *tail*, the rest of its fitted function taken as one. So components are exactly orthogonal,
while the projection spends few degrees of freedom, each of which moves sampling noise.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from .arrays import divide, first, membership
from .hogs import project
from .plan import Plan
from .terms import orders, strictly_within

HEAD = (16, 24)  # the most atoms in the head of a numeric main effect, and of a pair
SHORTEST_HEAD = 2
# With fewer, two inputs' rough functions nearly coincide on the sample and nowhere else.
ROWS_PER_HEAD_ATOM = 20
# The squared z-score at which one more atom in a head removes more bias than it adds noise.
HEAD_TOLL = 3.0


def _longest_heads(plan: Plan) -> list[int]:
    return [0, max(HEAD[0], plan.levels), max(HEAD[1], min(plan.levels**2, 100)), 0]


def possible_heads(plan: Plan, terms: Array, exists: Array, whole: Array, size: Array) -> Array:
    """The menu entries (terms, entries) that a larger term may be projected on, from `size` rows.

    The head of a `whole` term, one of categories, does not depend on the rows.
    """
    longest = jnp.asarray(_longest_heads(plan), size.dtype)[orders(terms)]
    afforded = (size / ROWS_PER_HEAD_ATOM).clip(SHORTEST_HEAD)
    longest = jnp.where(whole, longest, jnp.minimum(longest, afforded))
    early = exists.cumsum(1) <= longest[:, None]
    return exists & early & strictly_within(terms).any(0)[:, None]


def decompose(
    plan: Plan, terms: Array, owner: Array, head: Array, coefficients: Array, covariance: Array
) -> Array:
    """Each component's coefficients (terms, atoms), given the fitted function's (atoms,)."""
    count = len(terms)
    owned = membership(owner, count, covariance)
    tails = owned * jnp.where(head, 0, coefficients)[None]
    on_tails = tails @ covariance
    gram = jnp.block([[covariance, on_tails.T], [on_tails, on_tails @ tails.T]])
    within = strictly_within(terms)
    below = jnp.concatenate([within[:, owner] & (head & (owner >= 0))[None], within], 1)
    longest = _longest_heads(plan)

    components = jnp.zeros_like(owned)
    for order in range(plan.order, 1, -1):
        raw = jnp.where((orders(terms) == order)[:, None], owned * coefficients[None], 0)
        width = sum(math.comb(order, k) * (longest[k] + 1) for k in range(1, order))
        place, found = first(below & (orders(terms) == order)[:, None], min(width, len(gram)))
        lower, real = place.T, found.T
        system = jnp.where(real[:, None] & real[None], gram[lower[:, None], lower[None]], 0)
        cross = jnp.take_along_axis(raw @ gram[: len(owner)], place, 1).T
        solved = project(system, jnp.where(real, cross, 0)[:, None])[0][:, 0]
        spread = jnp.zeros(below.shape, gram.dtype).at[np.arange(count)[None], lower].add(solved)
        moved = spread[:, : len(owner)] + spread[:, len(owner) :] @ tails
        components += raw - moved
        coefficients += moved.sum(0)
    return components + jnp.where((orders(terms) == 1)[:, None], owned * coefficients[None], 0)


def needed_heads(
    terms: Array,
    owner: Array,
    head: Array,
    always: Array,
    components: Array,
    covariance: Array,
    size: Array,
) -> Array:
    """Shorten each head to where larger terms stop passing more than sampling noise down to it."""
    within = strictly_within(terms)
    passed = jnp.where(within[:, owner], components, 0).sum(0)
    variance = ((components @ covariance) * components).sum(1)
    chance = (variance @ within.astype(variance.dtype))[owner] / size
    worth = jnp.where(
        head, divide(passed**2 * covariance.diagonal(), chance).clip(max=1e4) - HEAD_TOLL, 0
    )
    position = jnp.arange(len(owner))
    same = (owner[:, None] == owner[None]) & head[None]
    earlier = same & (position[None] <= position[:, None])
    running = earlier.astype(worth.dtype) @ worth
    # An atom stays if some cut at or after it beats every cut before it.
    after = jnp.where(same & (position[None] >= position[:, None]), running[None], -jnp.inf).max(1)
    before = jnp.where(same & (position[None] < position[:, None]), running[None], 0).max(1).clip(0)
    return head & (always | (after > before) | (earlier.sum(1) <= SHORTEST_HEAD))
