"""Boosting proposes terms: it runs on the best atoms of the dictionary, given the present model."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import divide, pytree
from ..boosting import Path, boost
from ..dictionary.listed import Dictionary
from ..dictionary.sample import Sample
from ..dictionary.terms import Atoms, orders
from .posterior import Posterior
from .selection import NEGLIGIBLE

SHORTLIST = 48
STRAIGHT_LINES = 128
STEPS = 48
SHRINKAGE = 0.9
# In squared z-scores: an atom pays its term's toll, this margin, and more the rougher it is.
MARGIN = 2.0
ROUGHNESS_TOLL = 3.0
# How much more an interaction may pay where its rows are noisy. The refit has the last word.
MOST_INFLATION = 4.0


@pytree
class Proposal:
    """One boosting step: the atom's term, its functions' ranks, and whether it beat chance."""

    term: Array
    index: Array
    significant: Array


def _toll(index: Array | np.ndarray, like: Array) -> Array:
    return ROUGHNESS_TOLL * jnp.log(jnp.clip(index, 1).astype(like.dtype)).sum(-1)


def _top(merit: Array, count: int) -> tuple[Array, Array]:
    return jnp.divmod(lax.top_k(merit.ravel(), min(count, merit.size))[1], merit.shape[1])


def propose(
    sample: Sample,
    residual: Array,
    dictionaries: list[tuple[Dictionary, Array]],
    model: Posterior,
    size: Array,
    tolls: Array,
) -> Path:
    """Boost the residual on a shortlist of atoms, each less what the model can already fit.

    `dictionaries` come with their scores, `size` is the effective number of rows, and `tolls` is
    the evidence that a new term of each order must bring.
    """
    order = model.atoms.inputs.shape[1]
    precision = size / model.noise

    def widen(columns: Array, fill: int) -> Array:
        return jnp.pad(columns, ((0, 0), (0, order - columns.shape[1])), constant_values=fill)

    scores = sample.main_scores(residual)[:, 1:]
    rank = np.arange(1, sample.size)[:, None]
    rough = _top(precision * scores**2 - _toll(rank, scores)[None], SHORTLIST)
    # Among collinear inputs a line can score nothing and still add much, so lines skip the queue.
    lines = _top(scores[:, :1] ** 2, STRAIGHT_LINES)
    inputs, index = (jnp.concatenate(both)[:, None] for both in zip(rough, lines))
    mains = Atoms(inputs, index + 1, inputs[:, 0], index[:, 0])
    terms, indexes, picks = [widen(inputs, -1)], [widen(mains.index, 0)], []
    for dictionary, scores in dictionaries:
        slot, product = _top(
            precision * scores**2 - _toll(dictionary.index, scores)[None], SHORTLIST
        )
        picks.append((dictionary, slot, product))
        terms.append(widen(dictionary.terms[slot], -1))
        indexes.append(widen(jnp.asarray(dictionary.index)[product], 0))
    term, index = jnp.concatenate(terms), jnp.concatenate(indexes)

    def block(rows: Sample, r: Array) -> tuple[Array, ...]:
        values = jnp.concatenate([rows.design(mains), *(d.values(rows, *at) for d, *at in picks)])
        weighted = values * rows.weights[None]
        columns = jnp.pad(weighted, ((0, -len(values) % 16), (0, 0))).T
        moments = (values @ columns, rows.design(model.atoms) @ columns, r @ columns)
        powers = jnp.stack(
            [(weighted * values) @ r**2, (weighted * values**2) @ r, (weighted * values**3).sum(1)]
        )
        return tuple(m[..., : len(values)] for m in (*moments, powers))

    width = (
        sample.design_cost(model.atoms) + sample.design_cost(mains) + 32 * SHORTLIST * len(picks)
    )
    gram, overlap, scores, powers = sample.sum(block, width, residual)
    # The variance of an atom's score, by the residuals that it would leave on its own rows.
    spread = (powers[0] - 2 * scores * powers[1] + scores**2 * powers[2]) / model.noise
    inflation = jnp.where(orders(term) > 1, spread.clip(1, MOST_INFLATION), 1)
    explained = model.root @ jnp.where(model.atoms.owner[:, None] >= 0, overlap, 0)
    ridge = model.ridge * (1 + (explained**2).sum(0))
    gram = gram - explained.T @ explained + jnp.diag(4 * ridge)
    unit = jnp.sqrt(divide(1.0, gram.diagonal()))
    gram, scores = gram * jnp.outer(unit, unit), scores * unit

    hurdle = inflation * (tolls[orders(term)] + MARGIN + _toll(index, scores))
    # Exact ties go to the earlier input, not to rounding.
    preference = (1 - 1e-3 * term.clip(0).sum(1).astype(scores.dtype) / len(sample.X)) / hurdle

    def choose(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        scores, variance = state
        best = ((scores**2 - NEGLIGIBLE) * preference).argmax()
        significant = size * (scores[best] ** 2 - NEGLIGIBLE) > hurdle[best] * variance
        return (best, significant), scores[best]

    def subtract(state: tuple[Array, Array], atom: tuple[Array, Array], step: Array) -> tuple:
        (scores, variance), (best, significant) = state, atom
        step = jnp.where(significant, step, 0)
        variance = jnp.maximum(variance - step * (2 * scores[best] - step), 1e-3 * model.noise)
        return (scores - step * gram[best], variance), variance

    path = boost(choose, subtract, (scores, model.noise), jnp.full(STEPS, SHRINKAGE, scores.dtype))
    best, significant = path.atom
    proposal = Proposal(jnp.where(significant[:, None], term[best], -1), index[best], significant)
    return Path(proposal, jnp.where(significant, path.step, 0), path.variance)
