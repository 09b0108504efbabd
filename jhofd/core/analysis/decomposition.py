"""From a fitted function to its hierarchically orthogonal components, by HOGS in Gram space.

An interaction is projected on the *head* of each term within it, that term's smoothest atoms, and
on its *tail*, the rest of its fitted function taken as one. So components are exactly orthogonal,
while the projection spends few degrees of freedom, each of which moves sampling noise.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import Leaf, divide, first, membership, pytree
from ..config import Config
from ..dictionary.plan import Plan
from ..dictionary.sample import Moments, Sample
from ..dictionary.terms import Atoms, menu_frequencies, order_atoms, orders, strictly_within
from ..hogs import project
from ..indices import Indices, indices
from ..stages import Runner, stage

# The most atoms in the head of a pair of categories, which only a triple is projected on.
MOST_CELLS = 100


class Heads(NamedTuple):
    """The settings of a decomposition."""

    config: Config
    longest: tuple[int, ...]
    """The most atoms in the head of a term with 0, 1, ... inputs, up to the highest order."""

    @staticmethod
    def of(plan: Plan) -> "Heads":
        main, pair = plan.config.longest_heads
        longest = 0, max(main, plan.levels), max(pair, min(plan.levels**2, MOST_CELLS))
        return Heads(plan.config, (*longest[: plan.order], 0))


@pytree
class Pieces:
    """A fitted function in few pieces: for each term all that lies past its head, then the heads'
    atoms. The decomposition needs only their moments, however many atoms the function has."""

    atoms: Atoms
    """Those of the fitted function."""
    heads: Atoms
    same: Leaf
    """For each of the `atoms`, its place among the `heads`, or -1."""
    owner: Leaf
    """Each piece's term."""
    head: Leaf
    """Whether each piece is an atom of a head."""

    @staticmethod
    def of(plan: Plan, slots: int, terms: Array, atoms: Atoms, wanted: Array) -> "Pieces":
        """With heads of the `wanted` menu entries, (terms, entries)."""
        heads, (slot, entry) = order_atoms(plan, terms, wanted, slots)
        used = heads.owner >= 0
        place = (
            jnp.full(wanted.shape, -1).at[slot, entry].max(jnp.where(used, np.arange(slots), -1))
        )
        same = jnp.where(atoms.owner >= 0, place[atoms.owner, atoms.entry], -1)
        own = jnp.where(terms[:, 0] >= 0, np.arange(len(terms), dtype=np.int32), -1)
        return Pieces(
            atoms, heads, same, jnp.append(own, heads.owner), jnp.pad(used, (len(own), 0))
        )

    @property
    def _terms(self) -> int:
        return len(self.owner) - len(self.heads.owner)

    @property
    def _tail_owner(self) -> Array:
        return jnp.where(self.same < 0, self.atoms.owner, -1)

    def values(self, rows: Sample, coefficients: Array) -> Array:
        """The pieces (pieces, n) of the function with these coefficients on the `atoms`."""
        tails = membership(self._tail_owner, self._terms, coefficients) * coefficients[None]
        return jnp.concatenate([tails @ rows.design(self.atoms), rows.design(self.heads)])

    def cost(self, measure: Sample) -> int:
        """Elements that `values` holds for each row."""
        return measure.design_cost(self.atoms) + 2 * len(self.owner)

    def moments(self, measure: Sample, coefficients: Array, y: Array) -> Moments:
        """Of that function's pieces, and of y."""
        return measure.moments(lambda rows: self.values(rows, coefficients), self.cost(measure), y)

    def weights(self, coefficients: Array) -> Array:
        """What multiplies each piece in that function."""
        on_heads = membership(self.same, len(self.heads.owner), coefficients) @ coefficients
        return jnp.pad(on_heads, (self._terms, 0), constant_values=1)

    def listed(self) -> Atoms:
        """The function's atoms that are in no head, then the heads', in NumPy or JAX."""
        xp = self.same.__array_namespace__()
        tails = replace(self.atoms, owner=xp.where(self.same < 0, self.atoms.owner, -1))
        return jax.tree.map(lambda *both: xp.concatenate(both), tails, self.heads)

    def on_atoms(self, parts: Array, coefficients: Array) -> Array:
        """Components on the pieces, (terms, pieces), as coefficients on the `listed` atoms."""
        owner = self._tail_owner
        on_tails = jnp.where(owner[None] >= 0, parts[:, owner] * coefficients[None], 0)
        return jnp.concatenate([on_tails, parts[:, self._terms :]], 1)


def decompose(
    settings: Heads, terms: Array, owner: Array, head: Array, coefficients: Array, covariance: Array
) -> Array:
    """Each component's coefficients (terms, pieces), given the fitted function's (pieces,)."""
    count = len(terms)
    owned = membership(owner, count, covariance)
    tails = owned * jnp.where(head, 0, coefficients)[None]
    on_tails = tails @ covariance
    gram = jnp.block([[covariance, on_tails.T], [on_tails, on_tails @ tails.T]])
    within = strictly_within(terms)
    below = jnp.concatenate([within[:, owner] & (head & (owner >= 0))[None], within], 1)
    longest = settings.longest

    components = jnp.zeros_like(owned)
    for order in range(len(longest) - 1, 1, -1):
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


def _worth(config: Config, cut: "Cut", parts: Array, covariance: Array, sandwich: Array) -> Array:
    """The squared z-score of what larger terms pass down to each piece, less the threshold."""
    terms, owner = cut.terms, cut.owner
    within = strictly_within(terms)
    passed = jnp.where(within[:, owner], parts, 0).sum(0)
    variance = ((parts @ covariance) * parts).sum(1)
    even = (variance @ within.astype(variance.dtype))[owner] / cut.size
    # Past a Gaussian's kurtosis, a pair's excess is mostly a main effect that its head left in it.
    in_triple = (within & (orders(terms) == 3)[:, None]).any(0)[owner]
    chance = sandwich.clip(even, jnp.where(in_triple, jnp.inf, config.most_sandwich_ratio * even))
    # The cap keeps one huge score from rounding away the others in their running sum.
    return divide(passed**2 * covariance.diagonal(), chance).clip(max=1e4) - config.head_threshold


def _worthwhile(earlier: Array, head: Array, worth: Array) -> Array:
    """The atoms for which some cut of their head at or after them beats every cut before them."""
    running = earlier.astype(worth.dtype) @ jnp.where(head, worth, 0)
    after = jnp.where(earlier.T & head[None], running[None], -jnp.inf).max(1)
    before = jnp.where(earlier & ~np.eye(len(head), dtype=bool), running[None], 0).max(1)
    return after > before.clip(0)


def summarise(parts: Array, moments: Moments, noise: Array, fitted: Array) -> "Decomposition":
    """Indices of the components. Var(Y) is `noise` plus that of y, or of their sum if `fitted`."""
    covariance = parts @ moments.covariance @ parts.T
    variance = jnp.where(fitted, covariance.sum(), moments.y_variance) + noise
    return Decomposition(parts, parts @ moments.mean, indices(covariance, variance), variance)


@pytree
class Decomposition:
    """Components on the pieces, what centres each, their indices, and Var(Y)."""

    parts: Leaf
    offsets: Leaf
    indices: Indices
    variance: Leaf


@pytree
class Cut:
    """What the choice of heads depends on. Each array but `terms` has an entry for each piece."""

    terms: Leaf
    owner: Leaf
    weights: Leaf
    shortest: Leaf
    longest: Leaf
    whole: Leaf
    """Whether the piece's term holds only categories, so that its head is never cut."""
    moments: Moments
    size: Leaf
    """The measure's effective number of rows."""


@stage(static=2)
def _longest_heads(
    plan: Plan,
    slots: int,
    measure: Sample,
    y: Array,
    terms: Array,
    atoms: Atoms,
    coefficients: Array,
) -> tuple[Pieces, Cut, Array]:
    """The pieces with every atom that a larger term may be projected on, and how many those are."""
    config, size, order = plan.config, 1 / (measure.weights @ measure.weights), orders(terms)
    exists = menu_frequencies(plan, terms, measure.basis)[1]
    whole = (measure.basis.categorical[terms] | (terms < 0)).all(1)
    shortest = jnp.array([0, *config.shortest_heads, 0])[order]
    longest = jnp.asarray(Heads.of(plan).longest, size.dtype)[order]
    afforded = jnp.maximum(size / config.rows_per_head_atom, config.shortest_heads[0])
    longest = jnp.where(whole, longest, jnp.minimum(longest, afforded))
    rank = exists.cumsum(1)
    wanted = exists & (rank <= longest[:, None]) & strictly_within(terms).any(0)[:, None]
    pieces = Pieces.of(plan, slots, terms, atoms, wanted)
    short = (rank <= shortest[:, None])[pieces.heads.owner, pieces.heads.entry]
    cut = Cut(
        terms=terms,
        owner=pieces.owner,
        weights=pieces.weights(coefficients),
        shortest=pieces.head & jnp.pad(short, (len(terms), 0)),
        longest=pieces.head,
        whole=whole[pieces.owner],
        moments=pieces.moments(measure.for_terms(terms), coefficients, y),
        size=size,
    )
    return pieces, cut, wanted.sum(dtype=jnp.int32)


@stage()
def _sandwich(
    measure: Sample, pieces: Pieces, coefficients: Array, cut: Cut, parts: Array
) -> Array:
    """The sampling variance of each piece's coefficient on the larger terms that hold it."""
    above = strictly_within(cut.terms).T.astype(parts.dtype) @ parts

    def block(rows: Sample) -> Array:
        values = pieces.values(rows, coefficients) - cut.moments.mean[:, None]
        return ((above @ values)[cut.owner] * values) ** 2 @ rows.weights**2

    total = measure.for_terms(cut.terms).sum(block, 2 * pieces.cost(measure))
    return divide(total, cut.moments.covariance.diagonal())


@stage(static=1, effort=1)
def _try_heads(
    settings: Heads, cut: Cut, head: Array, sandwich: Array, noise: Array, fitted: Array
) -> tuple[Decomposition, Array]:
    """Decompose on these heads, and cut them where they receive no more than sampling noise."""
    covariance = cut.moments.covariance
    parts = decompose(settings, cut.terms, cut.owner, head, cut.weights, covariance)
    worth = _worth(settings.config, cut, parts, covariance, sandwich)
    kept = cut.shortest | cut.whole | _worthwhile(_up_to(cut.owner, head), head, worth)
    return summarise(parts, cut.moments, noise, fitted), head & kept


def choose_heads(
    run: Runner,
    plan: Plan,
    measure: Sample,
    y: Array,
    function: tuple[Array, Atoms, Array],
    variance: tuple[Leaf, Leaf],
) -> tuple[Pieces, Array, Decomposition, Array]:
    """Decompose a `function`, given as terms, atoms and coefficients, on the measure.

    `variance` holds the last two arguments of `summarise`. Returns the pieces, those that are
    projected on, the decomposition, and the slots that the heads needed.
    """
    pieces, cut, needed = run(_longest_heads)(plan, run.capacity.heads, measure, y, *function)
    if run.grow("heads", needed):
        return choose_heads(run, plan, measure, y, function, variance)
    attempt, settings = run(_try_heads), Heads.of(plan)
    # Long heads absorb the rows in the tails, and so would hide how much those rows weigh.
    parts = attempt(settings, cut, cut.shortest, cut.weights, *variance)[0].parts
    sandwich = run(_sandwich)(measure, pieces, function[2], cut, parts)
    head = attempt(settings, cut, cut.longest, sandwich, *variance)[1]
    return pieces, head, attempt(settings, cut, head, sandwich, *variance)[0], needed
