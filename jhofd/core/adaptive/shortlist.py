"""The atoms that best match the residual, and their inner products given the present model."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import Leaf, divide, pytree, rounding, take
from ..blocks import on_mesh
from ..config import Config
from ..dictionary.categories import WholeTerms, score_categories
from ..dictionary.listed import Dictionary, build_dictionary
from ..dictionary.plan import Plan
from ..dictionary.sample import Sample
from ..dictionary.screening import extend_pairs, sweep_pairs
from ..stages import stage
from .preparation import Data
from .regression.links import Working
from .regression.posterior import Posterior
from .regression.selection import Selection
from .regression.validation import by_group

TRACED_PAIRS = 192


@pytree
class Listing:
    """What a proposal needs to know of each atom. The straight lines come first."""

    term: Leaf
    index: Leaf
    """The ranks of its factors."""
    partner: Leaf
    """The other input of a contrast, or -1."""
    gain: Leaf
    """The squared coefficient of its product, were the atom's coefficient one."""
    spill: Leaf
    """The same, summed over the functions that it takes from that product."""
    whole: WholeTerms | None


@pytree
class Shortlist:
    """Functions of one input, less a multiple of a partner's for a contrast, and HOGS atoms."""

    listing: Listing
    mixture: Leaf
    """(atoms of one input, 2): the coefficients of the input's function and its partner's."""
    interactions: tuple[tuple[Dictionary, Leaf], ...]
    """For each order, a dictionary with a term for each atom, and the atom's place within it."""
    residual: Leaf

    def values(self, rows: Sample) -> Array:
        """(atoms, n)."""
        count, listing = len(self.mixture), self.listing
        own, other = (
            rows.products(inputs[:count].clip(0), listing.index[:count, :1], rows.count)
            for inputs in (listing.term[:, :1], listing.partner[:, None])
        )
        mains = self.mixture[:, :1] * own + self.mixture[:, 1:] * other
        higher = (d.values(rows, jnp.arange(len(at)), at) for d, at in self.interactions)
        return jnp.concatenate([mains, *higher])


@pytree
class Overlaps:
    """Of the shortlist's atoms, each less what the model can already fit."""

    gram: Leaf
    scores: Leaf
    sandwich: Leaf
    """The variance of each score, by the residuals on its own rows, over the usual one."""
    clustering: Leaf
    """The same by whole clusters, or one."""
    noise: Leaf
    noise_range: Leaf
    lines_only: Leaf
    misfit: Leaf
    """The residual variance plus the model's penalty."""


def roughness(config: Config, index: Leaf, like: Array) -> Array:
    """What an atom with these ranks pays, since rough atoms are many and seldom act."""
    return config.roughness_penalty * jnp.log(jnp.clip(index, 1).astype(like.dtype)).sum(-1)


def _top(merit: Array, count: int) -> tuple[Array, Array]:
    return jnp.divmod(lax.top_k(merit.ravel(), min(count, merit.size))[1], merit.shape[1])


def _dictionaries(
    plan: Plan, data: Data, sample: Sample, residual: Array, held: Selection | None
) -> list[Dictionary]:
    """The listed interactions of each order, or else the best that screening finds."""
    excluded, found = data.search.excluded, list(data.dictionaries)
    if held is not None:
        weight = jnp.where(
            (held.terms >= 0) & ~held.pooled[:, None], held.evidence.clip(1)[:, None], 0
        )
        strength = jnp.zeros(len(sample.X), weight.dtype).at[held.terms].add(weight)
        for k, functions in enumerate(plan.screened):
            if found[k] is None:
                terms = (
                    extend_pairs(plan, sample, residual, held.terms, strength, excluded)
                    if k
                    else sweep_pairs(plan, sample, residual, strength > 0, excluded)
                )
                found[k] = build_dictionary(sample, terms, functions)
    return [dictionary for dictionary in found if dictionary is not None]


def _main_atoms(config: Config, data: Data, scores: Array) -> tuple[Array, Array, Array, Array]:
    """From z-scores (p, functions), the best atoms' inputs, ranks, partners and mixtures."""
    penalty = roughness(config, np.arange(1, scores.shape[1] + 1)[:, None], scores)
    # Among collinear inputs a line can score nothing alone and still add much, so all are listed.
    picks = (
        _top(scores[:, :1] ** 2, config.lines),
        _top(jnp.where(scores != 0, scores**2 - penalty[None], -jnp.inf), config.shortlist),
    )
    inputs, index = map(jnp.concatenate, zip(*picks))
    partner, mixture = (
        jnp.full_like(inputs, -1),
        np.tile(np.eye(1, 2, dtype=scores.dtype), (len(inputs), 1)),
    )
    if not data.partners.inputs.size:
        return inputs, index + 1, partner, jnp.asarray(mixture)

    # The difference of two near copies can drive y although neither alone scores at all.
    others, correlation = data.partners.inputs, data.partners.correlation
    ranks = correlation.shape[2]
    left = 1 - correlation**2
    scale = jnp.sqrt(divide(1.0, jnp.where(left > rounding(left), left, 0)))
    own, theirs = scores[:, None, :ranks], scores[others, :ranks]
    together = (scale * (own - correlation * theirs)) ** 2 - jnp.maximum(own**2, theirs**2)
    merit = together - penalty[None, None, :ranks]
    i, place = _top(merit.reshape(len(scores), -1), config.shortlist // 4)
    at = i, *jnp.divmod(place, ranks)
    contrast = scale[at][:, None] * jnp.stack([jnp.ones_like(scale[at]), -correlation[at]], 1)
    # One that scores no better than its two parts has nothing of its own to show.
    contrast *= merit[at][:, None] > 0
    return (
        jnp.append(inputs, i),
        jnp.append(index, at[2]) + 1,
        jnp.append(partner, others[at[:2]]),
        jnp.concatenate([mixture, contrast]),
    )


def _whole_terms(plan: Plan, data: Data, sample: Sample, residual: Array) -> WholeTerms | None:
    search, p = data.search, len(sample.X)
    if not len(search.long):
        return None
    listed = search.listed[0] if search.listed else search.excluded[:0]
    pairs = search.excluded if listed is None else listed
    both = jnp.concatenate([pairs, pairs[:, ::-1]])
    holds = search.long[:, None] == both[None, :, 0]
    named = jnp.zeros((len(search.long), p), bool).at[:, both[:, 1]].max(holds)
    allowed = (named ^ (listed is None)) & (search.long[:, None] != np.arange(p)[None])
    return score_categories(sample, residual, search.long, allowed)


def _shortlist(
    plan: Plan, data: Data, working: Working, fitted: Array, noise: Array, held: Selection | None
) -> tuple[Shortlist, tuple[Array, Array]]:
    config, sample = plan.config, data.sample.weighted(working.weights)
    residual = working.y - fitted
    residual -= working.weights @ residual
    to_z = jnp.sqrt(data.size / noise)

    def widen(columns: Array, fill: int) -> Array:
        return jnp.pad(columns, ((0, 0), (0, plan.order - columns.shape[1])), constant_values=fill)

    inputs, ranks, partner, mixture = _main_atoms(
        config, data, to_z * sample.main_scores(residual)[:, 1:]
    )
    listed = [(widen(inputs[:, None], -1), widen(ranks[:, None], 0), partner, *(mixture**2).T)]
    interactions, best_pairs = [], (jnp.zeros((0, 2), jnp.int32), residual[:0])
    for dictionary in _dictionaries(plan, data, sample, residual, held):
        square = (to_z * dictionary.scores(sample, residual)) ** 2
        slot, product = _top(
            square - roughness(config, dictionary.index, square)[None], config.shortlist
        )
        picked = take(dictionary, slot)
        interactions.append((picked, product))
        gain = dictionary.scale[slot, product] ** 2
        # The first function that is taken away is the constant.
        spill = gain * (dictionary.projection[slot, product, 1:] ** 2).sum(1)
        index = widen(jnp.asarray(dictionary.index)[product], 0)
        listed.append((widen(picked.terms, -1), index, jnp.full_like(slot, -1), gain, spill))
        if dictionary.terms.shape[1] == 2:
            best, slot = lax.top_k(square.max(1), min(len(square), TRACED_PAIRS))
            best_pairs = dictionary.terms[slot], best
    term, index, partner, gain, spill = map(jnp.concatenate, zip(*listed))
    listing = Listing(term, index, partner, gain, spill, _whole_terms(plan, data, sample, residual))
    return Shortlist(listing, mixture, tuple(interactions), residual), best_pairs


@stage(static=1)
def shortlist(
    plan: Plan, data: Data, working: Working, fitted: Array, noise: Array, held: Selection | None
) -> tuple[Shortlist, tuple[Array, Array]]:
    """The best atoms, and the best pairs with their squared z-scores.

    Only screening needs the terms that are `held`.
    """
    shared = on_mesh(lambda *arrays: _shortlist(plan, *arrays), plan.mesh)
    return shared(data, working, fitted, noise, held)


@stage()
def overlaps(
    sample: Sample,
    working: Working,
    clusters: Array | None,
    atoms: Shortlist,
    model: Posterior,
    size: Array,
) -> Overlaps:
    """Read the rows once for all that boosting on the shortlist needs."""
    sample = sample.weighted(working.weights)

    def block(rows: Sample, r: Array, *cluster: Array) -> tuple[Array, ...]:
        values = atoms.values(rows)
        weighted = values * rows.weights[None]
        # A CPU multiplies three times as fast when the columns fill its vector registers.
        columns = jnp.pad(weighted, ((0, -len(values) % 16), (0, 0))).T
        sums = (
            values @ columns,
            rows.design(model.atoms) @ columns,
            jnp.stack([r, 0 * r + 1]) @ columns,
        )
        # The squared score of each row is a quadratic in the atom's own coefficient.
        powers = jnp.stack(
            [weighted**2 @ r**2, (weighted**2 * values) @ r, ((weighted * values) ** 2).sum(1)]
        )
        grouped = [by_group(weighted * side, *cluster) for side in (r[None], values) if cluster]
        return *(m[..., : len(values)] for m in sums), powers, *grouped

    width = sample.design_cost(model.atoms) + 2 * sample.cost(len(atoms.mixture), sample.count)
    width += 8 * len(atoms.listing.term)
    gram, overlap, (scores, mean), powers, *grouped = sample.sum(
        block, width, atoms.residual, *([] if clusters is None else [clusters])
    )
    own = divide(scores, gram.diagonal())
    usual = model.noise / size * gram.diagonal()
    sandwich = divide(powers[0] - 2 * own * powers[1] + own**2 * powers[2], usual)
    clustering = jnp.ones_like(own)
    if grouped:
        clustering = divide(((grouped[0] - own[None] * grouped[1]) ** 2).sum(0), usual)
    explained = model.root @ (overlap - jnp.outer(model.mean, mean))
    # What rounding leaves of an atom that the model already holds must not pass for a new one.
    ridge = 4 * model.ridge * (1 + (explained**2).sum(0))
    gram = gram - jnp.outer(mean, mean) - explained.T @ explained + jnp.diag(ridge)
    misfit = sample.weights @ atoms.residual**2 + model.penalty @ model.coefficients**2
    return Overlaps(
        gram,
        scores,
        sandwich * working.uneven[0],
        clustering,
        model.noise,
        working.noise_range,
        working.rough,
        misfit,
    )
