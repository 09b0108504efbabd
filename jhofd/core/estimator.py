"""The default estimator: rounds of boosting and refitting, then the decomposition.

`prepare` sees only the inputs. `start`, `advance` and `finish` are pure and of fixed shape, so a
driver may loop over them, vmap them, or call `estimate`, which chains them.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import full_precision, pytree
from .blocks import map_items
from .boosting import Path
from .decomposition import decompose, needed_heads, possible_heads
from .indices import Indices, indices
from .listed import Dictionary, build_dictionary
from .plan import Capacity, Plan
from .proposal import propose
from .refit import SMALLEST_RIDGE, Posterior, refit, tolls
from .sample import SPLINE_COST, Moments, Sample
from .screening import reach_triples, sweep_pairs
from .splines import fit_smooth_basis
from .terms import Atoms, menu_frequencies, menus, merge, order_atoms, orders, subsets

MOST_ROUNDS = 100
# An atom whose prior is weaker than this, relative to noise / n, is left out of the refit.
USEFUL = 0.1
# A round that admits no term and leaves this share of the noise variance is the last.
SETTLED = 0.99
BEST_PAIRS = 64


@pytree
class Search:
    """Where to look for interactions."""

    listed: tuple[Array | None, ...]
    """For pairs, then triples: every candidate, or None to screen them all."""
    excluded: Array
    """(k, 2): pairs that screening must pass over."""
    possible: Array
    """How many terms of order 0, 1, ... there are to choose from."""


@pytree
class Data:
    """All that depends on the inputs alone, and so serves every output."""

    sample: Sample
    size: Array
    """The effective number of rows."""
    search: Search
    dictionaries: tuple[Dictionary | None, ...]


@pytree
class State:
    """The model between rounds."""

    terms: Array
    log_variance: Array
    """(terms, entries): the prior of every atom on each term's menu."""
    model: Posterior
    gain: Array
    """Each term's evidence, as twice a log likelihood ratio."""
    rounds: Array
    done: Array
    needed: Array
    """The capacity that the fit has called for. If it is larger, the state is void."""


@pytree
class Trace:
    """What a round saw: its boosting path, and the best pairs with their squared z-scores."""

    path: Path
    pairs: Array
    pair_scores: Array


@pytree
class Estimate:
    """A decomposed fit of a y that has mean zero and variance one."""

    terms: Array
    atoms: Atoms
    log_variance: Array
    """The atoms' priors; -inf for one that is there only to be projected on."""
    head: Array
    components: Array
    """(terms, atoms) coefficients."""
    offsets: Array
    """What centres each component."""
    intercept: Array
    indices: Indices
    variance: Array
    """Of y, on the rows that the indices refer to."""
    noise: Array
    ridge: Array
    prediction_error: Array
    """The mean squared error expected on new rows."""
    needed: Array


@full_precision
def prepare(
    plan: Plan, X: Array, weights: Array, sketches: Array, categorical: Array, search: Search
) -> Data:
    """Fit the bases to X (p, n), and run HOGS on the interactions that can be listed."""
    (p, n), cost = X.shape, SPLINE_COST * plan.size
    block = max(64, plan.budget // cost)
    basis = map_items(
        lambda column: fit_smooth_basis(
            column[0], weights, *column[1:], splines=plan.splines, size=plan.size, block=block
        ),
        (X, sketches, categorical),
        plan.budget // (cost * min(n, block)),
    )
    screening = [k + 1 for k, terms in zip(plan.screened, search.listed) if terms is None]
    store = plan.size if p * n * plan.size <= 8 * plan.budget else max(screening, default=0)
    sample = Sample.of(basis, X, weights, plan.budget, store)
    dictionaries = tuple(
        None if terms is None else build_dictionary(sample, terms, functions)
        for terms, functions in zip(search.listed, plan.screened)
    )
    return Data(sample, 1 / (weights @ weights), search, dictionaries)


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
    best, slot = lax.top_k((scores**2).max(1), min(len(scores), 3 * BEST_PAIRS))
    return dictionary.terms[slot], precision * best


@full_precision
def advance(plan: Plan, data: Data, y: Array, state: State, doubtful: Array) -> tuple[State, Trace]:
    """One round: boost the residual to propose terms, then refit and prune.

    With `doubtful`, the round admits the terms that nearly made it, and prunes none.
    """
    sample, size, possible = data.sample, data.size, data.search.possible
    residual = _residual(sample, y, state.model)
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
    first = replace(state.model, atoms=atoms, noise=noise)
    fit = refit(
        terms,
        first,
        sample.moments(atoms, y),
        log_variance[source],
        log_frequency[source],
        size,
        possible,
        ~doubtful,
    )

    learnt = fit.level[:, None] - (fit.decay[:, None] * log_frequency).sum(-1)
    # The smoothest atom always stays, so that no term is left without one.
    learnt = learnt.at[:, 0].max(jnp.log(2 * USEFUL * fit.model.noise / size))
    count, count_before = (fit.terms[:, 0] >= 0).sum(), (state.terms[:, 0] >= 0).sum()
    entered = ((fit.terms[:, 0] >= 0) & (previous < 0)).any()
    left = fit.model.noise / state.model.noise
    progress = (left < SETTLED) | (entered & ((count > count_before) | (left < 0.9995)))
    needed = jnp.stack([terms_needed, wanted.sum(dtype=jnp.int32), 0])
    done = ~progress | (state.rounds + 1 >= MOST_ROUNDS)
    state = State(
        fit.terms,
        learnt,
        fit.model,
        fit.gain,
        state.rounds + 1,
        done,
        jnp.maximum(needed, state.needed),
    )
    return state, Trace(path, *_best_pairs(scored, size / first.noise))


def _prediction_error(data: Data, y: Array, state: State) -> Array:
    """Leave-one-out error, plus the optimism of having chosen terms and priors on the same rows."""
    sample, model = data.sample, state.model
    used = model.atoms.owner >= 0

    def mean(rows: Sample) -> Array:
        return rows.design(model.atoms) @ rows.weights

    centre = sample.sum(mean, sample.design_cost(model.atoms))

    def block(rows: Sample, y: Array) -> Array:
        values = jnp.where(used[:, None], rows.design(model.atoms) - centre[:, None], 0)
        leverage = rows.weights * (1 + ((model.root @ values) ** 2).sum(0))
        residual = y - model.coefficients @ values
        return rows.weights @ (residual / (1 - leverage).clip(1e-3)) ** 2

    toll = tolls(state.terms, data.search.possible)[orders(state.terms)] + 4
    lucky = jnp.where(
        state.terms[:, 0] >= 0,
        1 + toll * jnp.exp(-(((state.gain - toll) / (toll + 4)).clip(0))) * (state.gain > toll - 4),
        0,
    )
    return sample.sum(block, 2 * sample.design_cost(model.atoms), y) * (
        1 + 2 * lucky.sum() / data.size
    )


def summarise(
    components: Array, moments: Moments, noise: Array | None
) -> tuple[Array, Indices, Array]:
    """The components' means and indices, and Var(Y): given `noise`, that is Var(f) + noise."""
    covariance = components @ moments.covariance @ components.T
    variance = moments.y_variance if noise is None else covariance.sum() + noise
    return components @ moments.mean, indices(covariance, variance), variance


@full_precision
def finish(
    plan: Plan, span: int, data: Data, y: Array, state: State, reference: Sample | None
) -> Estimate:
    """Decompose the fit on the reference, or else on the sample, with room for `span` atoms."""
    terms, model, basis = state.terms, state.model, data.sample.basis
    exists = menu_frequencies(plan, terms, basis.log_frequency)[1]
    heads = possible_heads(plan, terms, exists)
    slot, entry = model.atoms.owner, model.atoms.entry
    slot = jnp.where(slot >= 0, slot, len(terms))
    log_variance = jnp.log(model.noise / data.size / model.penalty)
    fitted = (
        jnp.zeros((*heads.shape, 3), y.dtype)
        .at[slot, entry]
        .set(
            jnp.stack([jnp.ones_like(log_variance), model.coefficients, log_variance], 1),
            mode="drop",
        )
    )
    wanted = heads | (fitted[..., 0] > 0)
    atoms, source = order_atoms(plan, terms, wanted, span)
    used = atoms.owner >= 0
    is_fitted, coefficients, log_variance = jnp.where(used[:, None], fitted[source], 0).T
    head = heads[source] & used
    categories = (basis.categorical[atoms.inputs] | (atoms.index == 0)).all(1)

    measure = reference or data.sample
    moments = measure.moments(atoms, None if reference else y)
    size = 1 / (measure.weights @ measure.weights)

    def narrow(head: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        parts = decompose(plan, terms, atoms.owner, head, coefficients, moments.covariance)
        return needed_heads(
            terms, atoms.owner, head, categories, parts, moments.covariance, size
        ), (head, parts)

    head, components = jax.tree.map(lambda both: both[1], lax.scan(narrow, head, length=2)[1])
    offsets, shares, variance = summarise(components, moments, model.noise if reference else None)
    return Estimate(
        terms=terms,
        atoms=atoms,
        log_variance=jnp.where(is_fitted > 0, log_variance, -jnp.inf),
        head=head,
        components=components,
        offsets=offsets,
        intercept=model.intercept + offsets.sum(),
        indices=shares,
        variance=variance,
        noise=model.noise,
        ridge=model.ridge,
        prediction_error=_prediction_error(data, y, state),
        needed=state.needed.at[2].set(wanted.sum(dtype=jnp.int32)),
    )


def estimate(plan: Plan, capacity: Capacity, data: Data, y: Array) -> Estimate:
    """The whole fit of a standardised y as one program. It stops early if it outgrows `capacity`."""

    def going(state: State) -> Array:
        return ~state.done & (state.needed <= jnp.array(capacity)).all()

    state = lax.while_loop(
        going,
        lambda state: advance(plan, data, y, state, jnp.array(False))[0],
        start(plan, capacity, y.dtype),
    )
    return finish(plan, capacity.span, data, y, state, None)
