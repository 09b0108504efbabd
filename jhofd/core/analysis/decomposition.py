"""From a fitted function to its hierarchically orthogonal components, by HOGS in Gram space.

An interaction is projected on the *head* of each term within it, that term's smoothest atoms, and
on its *tail*, the rest of its fitted function taken as one. So components are exactly orthogonal,
while the projection spends few degrees of freedom, each of which moves sampling noise.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import divide, first, membership
from ..dictionary.plan import Plan
from ..dictionary.sample import Moments, Sample
from ..dictionary.terms import Atoms, orders, strictly_within
from ..hogs import project

HEAD = (16, 24)  # the most atoms in the head of a numeric main effect, and of a pair
SHORTEST_HEAD = 2  # of a main effect; a pair's may be one atom
# With fewer, two inputs' rough functions nearly coincide on the sample and nowhere else.
ROWS_PER_HEAD_ATOM = 20
# The squared z-score at which one more atom in a head removes more bias than it adds noise.
HEAD_TOLL = 3.0
# How far a pair's heavy tails may raise the sampling variance of what it passes down. Past a
# Gaussian's kurtosis, the excess is mostly a real main effect that the shortest head left in it.
MOST_UNEVEN = 3.0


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


def _up_to(owner: Array, head: Array) -> Array:
    """(atoms, atoms): whether the second is in the first one's head, and comes no later."""
    return (owner[:, None] == owner[None]) & head[None] & np.tri(len(owner), dtype=bool)


def _sandwich(measure: Sample, terms: Array, atoms: Atoms, parts: Array, moments: Moments) -> Array:
    """The sampling variance of each atom's coefficient on the larger terms that hold it."""
    above = strictly_within(terms).T.astype(parts.dtype) @ parts

    def block(rows: Sample) -> Array:
        values = rows.design(atoms) - moments.mean[:, None]
        return ((above @ values)[atoms.owner] * values) ** 2 @ rows.weights**2

    return divide(measure.sum(block, 2 * measure.design_cost(atoms)), moments.covariance.diagonal())


def _worth(
    terms: Array, owner: Array, parts: Array, covariance: Array, sandwich: Array, size: Array
) -> Array:
    """The squared z-score of what larger terms pass down to each atom, less the toll."""
    within = strictly_within(terms)
    passed = jnp.where(within[:, owner], parts, 0).sum(0)
    variance = ((parts @ covariance) * parts).sum(1)
    even = (variance @ within.astype(variance.dtype))[owner] / size
    in_triple = (within & (orders(terms) == 3)[:, None]).any(0)[owner]
    chance = sandwich.clip(even, jnp.where(in_triple, jnp.inf, MOST_UNEVEN * even))
    return divide(passed**2 * covariance.diagonal(), chance).clip(max=1e4) - HEAD_TOLL


def _worthwhile(earlier: Array, head: Array, worth: Array) -> Array:
    """The atoms for which some cut of their head at or after them beats every cut before them."""
    running = earlier.astype(worth.dtype) @ jnp.where(head, worth, 0)
    after = jnp.where(earlier.T & head[None], running[None], -jnp.inf).max(1)
    before = jnp.where(earlier & ~np.eye(len(head), dtype=bool), running[None], 0).max(1)
    return after > before.clip(0)


def choose_heads(
    plan: Plan,
    terms: Array,
    atoms: Atoms,
    longest: Array,
    whole: Array,
    coefficients: Array,
    measure: Sample,
    moments: Moments,
) -> tuple[Array, Array]:
    """Cut the `longest` heads where they get no more than sampling noise, and decompose on them.

    The heads of `whole` terms are not cut. Returns the heads (atoms,) and the components.
    """
    owner, size = atoms.owner, 1 / (measure.weights @ measure.weights)
    earlier = _up_to(owner, longest)
    shortest = longest & (earlier.sum(1) <= jnp.where(orders(terms)[owner] == 1, SHORTEST_HEAD, 1))

    # On the shortest heads, the longest, and those chosen; as a loop, so that it compiles once.
    def stage(state: tuple[Array, Array], is_first: Array) -> tuple[tuple, tuple]:
        head, sandwich = state
        parts = decompose(plan, terms, owner, head, coefficients, moments.covariance)
        # Long heads absorb the rows in the tails, and so would hide how much those rows weigh.
        sandwich = lax.cond(
            is_first, lambda: _sandwich(measure, terms, atoms, parts, moments), lambda: sandwich
        )
        worth = _worth(terms, owner, parts, moments.covariance, sandwich, size)
        kept = is_first | shortest | whole[owner] | _worthwhile(earlier, longest, worth)
        return (longest & kept, sandwich), (head, parts)

    heads, parts = lax.scan(stage, (shortest, jnp.zeros_like(coefficients)), np.arange(3) == 0)[1]
    return heads[-1], parts[-1]
