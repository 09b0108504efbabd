"""A round of the default estimator: boost the residual to propose terms, then refit and prune."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import Leaf, full_precision, pytree
from ..boosting import Path
from ..dictionary.listed import Dictionary, build_dictionary
from ..dictionary.plan import Capacity, Plan
from ..dictionary.sample import Sample
from ..dictionary.screening import reach_triples, sweep_pairs
from ..dictionary.terms import Atoms, menu_frequencies, menus, merge, order_atoms, orders, subsets
from .posterior import SMALLEST_RIDGE, Posterior
from .preparation import Data
from .proposal import propose
from .refit import refit
from .selection import NEGLIGIBLE, tolls
from .validation import Validation, leave_one_out

MOST_ROUNDS = 100
# An atom whose prior is weaker than this, relative to noise / n, is left out of the refit.
USEFUL = 0.1
# A round that admits no term and leaves this share of the noise variance is the last.
SETTLED = 0.99
TRACED_PAIRS = 192


@pytree
class State:
    """The model between rounds."""

    terms: Leaf
    log_variance: Leaf
    """(terms, entries): the prior of every atom on each term's menu."""
    model: Posterior
    gain: Leaf
    """Each term's evidence, as twice a log likelihood ratio."""
    validation: Validation
    rounds: Leaf
    done: Leaf
    needed: Leaf
    """The capacity that the fit has called for. If it is larger, the state is void."""


@pytree
class Trace:
    """What a round saw: its boosting path, and the best pairs with their squared z-scores."""

    path: Path
    pairs: Array
    pair_scores: Array


def start(plan: Plan, capacity: Capacity, dtype: np.dtype) -> State:
    """The empty model, in NumPy arrays: making it compiles nothing."""
    terms, m = capacity.terms, capacity.atoms
    factors, one = np.zeros((m, plan.order), np.int32), np.ones((), dtype)
    atoms = Atoms(factors, factors, np.full(m, -1, np.int32), factors[:, 0])
    return State(
        terms=np.full((terms, plan.order), -1, np.int32),
        log_variance=np.full((terms, menus(plan).shape[1]), -np.inf, dtype),
        model=Posterior.empty(atoms, one, SMALLEST_RIDGE * one),
        gain=np.zeros(terms, dtype),
        validation=Validation(one, np.ones(terms, dtype)),
        rounds=np.zeros((), np.int32),
        done=np.array(False),
        needed=np.zeros(3, np.int32),
    )


def _residual(sample: Sample, y: Array, model: Posterior) -> Array:
    def block(rows: Sample, y: Array) -> Array:
        return y - model.intercept - model.coefficients @ rows.design(model.atoms)

    return sample.map(block, sample.design_cost(model.atoms), y)


def _dictionaries(plan: Plan, data: Data, residual: Array, state: State) -> list[Dictionary]:
    """The listed interactions of each order, or else the best that screening finds."""
    sample, excluded, found = data.sample, data.search.excluded, list(data.dictionaries)
    held = jnp.where(state.terms >= 0, state.gain.clip(1)[:, None], 0)
    strength = jnp.zeros(len(sample.X), held.dtype).at[state.terms].add(held)
    for k, functions in enumerate(plan.screened):
        if found[k] is None:
            terms = (
                reach_triples(plan, sample, residual, state.terms, strength, excluded)
                if k
                else sweep_pairs(plan, sample, residual, strength > 0, excluded)
            )
            found[k] = build_dictionary(sample, terms, functions)
    return [dictionary for dictionary in found if dictionary is not None]


def _admit(plan: Plan, data: Data, state: State, path: Path) -> tuple[Array, Array, Array, Array]:
    """Add the proposed terms, and those within them, with priors wide enough for the proposals."""
    proposal, known = path.atom, data.sample.basis.log_frequency
    parts = subsets(plan.order)
    within = jnp.pad(proposal.term, ((0, 0), (0, 1)), constant_values=-1)[:, parts]
    within = jnp.where(
        (within >= 0).sum(-1, keepdims=True) == (parts < plan.order).sum(-1)[None, :, None],
        within,
        -1,
    )
    terms, previous, needed = merge(state.terms, within.reshape(-1, plan.order))
    log_frequency, exists = menu_frequencies(plan, terms, known)

    # Each proposal opens the atoms up to a little rougher than its own, at its own strength.
    asked = (terms[:, None] == proposal.term[None]).all(-1)
    rough = known[proposal.term.clip(0), proposal.index]
    limit = jnp.where(asked[..., None], rough[None], 0).max(1)
    energy = jnp.where(asked, path.step[None] ** 2, 0).sum(1)
    unit = path.variance[-1] / data.size
    excess = (log_frequency - limit[:, None]).clip(0).sum(-1)
    ceiling = jnp.where(orders(terms) == 1, 2.6, 1.9)[:, None]
    opened = exists & (excess < ceiling) & (asked.any(1) | (previous < 0))[:, None]
    wide = jnp.where(
        opened,
        jnp.maximum(jnp.log(energy + 4 * unit)[:, None] - 3 * excess, jnp.log(2 * USEFUL * unit)),
        -jnp.inf,
    )
    kept = jnp.where(previous[:, None] >= 0, state.log_variance[previous], -jnp.inf)
    return terms, jnp.maximum(kept, wide), previous, needed


def _best_pairs(scored: list[tuple[Dictionary, Array]], precision: Array) -> tuple[Array, Array]:
    if not scored or scored[0][0].terms.shape[1] != 2:
        return jnp.zeros((0, 2), jnp.int32), jnp.zeros(0, precision.dtype)
    dictionary, scores = scored[0]
    best, slot = lax.top_k((scores**2).max(1), min(len(scores), TRACED_PAIRS))
    return dictionary.terms[slot], precision * best


@full_precision
def advance(plan: Plan, data: Data, y: Array, state: State, doubtful: Array) -> tuple[State, Trace]:
    """One round: boost the residual to propose terms, then refit and prune.

    With `doubtful`, the round admits the terms that nearly made it, and prunes none.
    """
    sample, size, possible = data.sample, data.size, data.search.possible
    residual = _residual(sample.for_terms(state.terms), y, state.model)
    scored = [(d, d.scores(sample, residual)) for d in _dictionaries(plan, data, residual, state)]
    toll = tolls(state.terms, possible, joining=1)
    path = propose(
        sample,
        residual,
        scored,
        state.model,
        size,
        jnp.where(doubtful, 0.8 * toll - 2, toll).clip(0),
    )
    terms, log_variance, previous, terms_needed = _admit(plan, data, state, path)

    noise = path.variance[-1]
    log_frequency, exists = menu_frequencies(plan, terms, sample.basis.log_frequency)
    wanted = exists & (log_variance > jnp.log(USEFUL * noise / size))
    atoms, source = order_atoms(plan, terms, wanted, len(state.model.coefficients))
    own = sample.for_terms(terms)
    moments = own.moments(atoms, y)
    needed = jnp.stack([terms_needed, wanted.sum(dtype=jnp.int32), 0])
    fit = refit(
        terms,
        replace(state.model, atoms=atoms, noise=noise),
        moments,
        log_variance[source],
        log_frequency[source],
        size=size,
        possible=possible,
        validate=lambda model: leave_one_out(own, y, model, moments, len(terms), size),
        prune=~doubtful,
        skip=(needed[0] > len(terms)) | (needed[1] > len(atoms.owner)),
    )

    learnt = fit.level[:, None] - (fit.decay[:, None] * log_frequency).sum(-1)
    # The smoothest atom always stays, so that no term is left without one.
    learnt = learnt.at[:, 0].max(jnp.log(2 * USEFUL * fit.model.noise / size))
    count, count_before = (fit.terms[:, 0] >= 0).sum(), (state.terms[:, 0] >= 0).sum()
    entered = ((fit.terms[:, 0] >= 0) & (previous < 0)).any()
    left = (fit.model.noise + NEGLIGIBLE) / (state.model.noise + NEGLIGIBLE)
    progress = (left < SETTLED) | (entered & ((count > count_before) | (left < 0.9995)))
    state = State(
        terms=fit.terms,
        log_variance=learnt,
        model=fit.model,
        gain=fit.gain / fit.validation.inflation,
        validation=fit.validation,
        rounds=state.rounds + 1,
        done=~progress | (state.rounds + 1 >= MOST_ROUNDS),
        needed=jnp.maximum(needed, state.needed),
    )
    return state, Trace(path, *_best_pairs(scored, size / noise))
