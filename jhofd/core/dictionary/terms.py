"""Lists of terms, and the atoms that each may use.

A term is a row of ascending inputs, padded with -1; an unused slot is all -1.
"""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import Leaf, first, pytree
from ..bases.splines import SmoothBasis
from .plan import Plan


@pytree
class Atoms:
    """Products of basis functions: atom k multiplies function index[k, s] of input inputs[k, s]."""

    inputs: Leaf
    index: Leaf
    """Function 0 is the constant, so an unused factor or atom is all zeros."""
    owner: Leaf
    """The slot of each atom's term, or -1."""
    entry: Leaf
    """Its place on that term's menu."""


@functools.cache
def ranks(order: int, most: int, truncation: int) -> np.ndarray:
    """Tuples of ranks 1..most whose product is at most `truncation`, smoothest first."""
    grid = np.indices((most,) * order, np.int32).reshape(order, -1).T + 1
    product = grid.prod(1)
    return grid[np.argsort(product, kind="stable")[: (product <= truncation).sum()]]


@functools.cache
def menus(plan: Plan) -> np.ndarray:
    """(order + 1, entries, order): the atoms open to a term with 0, 1, ... inputs."""
    most = plan.functions - 1
    lists = [
        ranks(1, most, most),
        ranks(2, most, plan.category_truncation),
        ranks(3, min(most, 16), plan.truncation // 2),
    ]
    table = np.zeros((plan.order + 1, max(map(len, lists[: plan.order])), plan.order), np.int32)
    for order, menu in enumerate(lists[: plan.order], 1):
        table[order, : len(menu), :order] = menu
    return table


def orders(terms: Array) -> Array:
    """How many inputs each term has."""
    return (terms >= 0).sum(-1, dtype=jnp.int32)


def menu_of(plan: Plan, terms: Array) -> Array:
    """(terms, entries, order): each term's menu."""
    return jnp.asarray(menus(plan))[orders(terms)]


def menu_frequencies(plan: Plan, terms: Array, basis: SmoothBasis) -> tuple[Array, Array]:
    """The log frequencies (terms, entries, order) of each menu's factors, and which atoms exist."""
    index = menu_of(plan, terms)
    found = basis.log_frequency[terms.clip(0)[:, None], index]
    exists = (index[..., 0] > 0) & jnp.isfinite(found).all(-1)
    if plan.category_truncation > plan.truncation:
        labelled = (basis.categorical[terms] & (terms >= 0)).any(1) | (orders(terms) == 1)
        exists &= labelled[:, None] | (index.clip(1).prod(-1) <= plan.truncation)
    return jnp.where(exists[..., None], found, 0), exists


def order_atoms(
    plan: Plan, terms: Array, wanted: Array, count: int
) -> tuple[Atoms, tuple[Array, Array]]:
    """List the menu entries marked in `wanted` (terms, entries), and say where each came from."""
    position, found = first(wanted.ravel(), count)
    slot, entry = jnp.divmod(position, wanted.shape[1])
    index = jnp.where(found[:, None], menu_of(plan, terms)[slot, entry], 0)
    return Atoms(terms[slot].clip(0), index, jnp.where(found, slot, -1), entry), (slot, entry)


def strictly_within(terms: Array) -> Array:
    """Entry (u, v) says whether term v is a strict, non-empty subset of term u."""
    held = (terms[None, :, :, None] == terms[:, None, None, :]).any(-1) | (terms < 0)[None]
    order = orders(terms)
    return held.all(-1) & (order[None] > 0) & (order[None] < order[:, None])


def subsets(order: int) -> np.ndarray:
    """Every non-empty subset of a term's positions, padded with `order`."""
    positions = range(order)
    found = [u for k in positions for u in itertools.combinations(positions, k + 1)]
    return np.array([u + (order,) * (order - len(u)) for u in found])


def merge(terms: Array, more: Array, slots: int) -> tuple[Array, Array, Array]:
    """Append the terms in `more` that are new, in a list of so many slots.

    Returns the list, the slot that each entry had in `terms` (-1 if new), and the slots needed.
    """
    joined = jnp.concatenate([terms, more])
    earliest = (joined[:, None] == joined[None]).all(-1).argmax(1)
    distinct = (joined[:, 0] >= 0) & (earliest == jnp.arange(len(joined)))
    position, found = first(distinct, slots)
    previous = jnp.where(found & (position < len(terms)), position, -1)
    return jnp.where(found[:, None], joined[position], -1), previous, distinct.sum(dtype=jnp.int32)
