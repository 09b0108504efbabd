"""A round of the default estimator: boost the residual to propose terms, then refit and prune."""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import Leaf, pytree
from ..bases.splines import SmoothBasis
from ..boosting import Path
from ..dictionary.plan import Plan
from ..dictionary.sample import Sample
from ..dictionary.terms import menu_frequencies, menus, order_atoms
from ..stages import Runner, stage
from .admission import Admission, admit
from .preparation import Data
from .proposal import Proposals, propose
from .regression.links import Target, Working, first_working, next_working
from .regression.posterior import Posterior
from .regression.refit import Problem, Refit, settle
from .regression.selection import Evidence, Selection
from .regression.validation import Predictions, Validation, validate
from .shortlist import overlaps, shortlist

PATIENT_ROUNDS = 8


@pytree
class Progress:
    """How far the rounds have come."""

    rounds: Leaf
    busy: Leaf
    size: Leaf
    """The effective number of rows, once their clusters are allowed for."""
    least_size: Leaf
    least_noise: Leaf
    most_terms: Leaf
    """A round counts as a gain only if it beats these records, so that rounds cannot cycle."""
    needed: Leaf
    """The terms and atoms that the last round called for."""


@pytree
class State:
    """The model between rounds."""

    selection: Selection
    model: Posterior
    working: Working
    predictions: Predictions
    clusters: Leaf | None
    """Each row's cluster, numbered from 0."""
    progress: Progress

    @property
    def busy(self) -> Leaf:
        """Whether another round may still gain."""
        return self.progress.busy


@pytree
class Trace:
    """What a round saw: its boosting path, and the best pairs with their squared z-scores."""

    path: Path
    pairs: Leaf
    pair_scores: Leaf


@pytree
class _Validated:
    fit: Refit
    validation: Validation
    predictions: Predictions

    @property
    def busy(self) -> Leaf:
        return self.fit.busy


def start(run: Runner, plan: Plan, data: Data, target: Target, clusters: Leaf | None) -> State:
    """The empty model."""
    (slots, atoms, _), dtype = run.capacity, target.y.dtype
    working, variance = run(first_working)(target, data.sample.weights)
    nothing, zero = np.zeros(target.y.shape, dtype), np.zeros((), np.int32)
    selection = Selection(
        terms=np.full((slots, plan.order), -1, np.int32),
        log_variance=np.full((slots, menus(plan).shape[1]), -np.inf, dtype),
        wanted=np.zeros((slots, menus(plan).shape[1]), bool),
        pooled=np.zeros(slots, bool),
        evidence=np.zeros(slots, dtype),
    )
    model = replace(Posterior.empty(atoms, plan.order, dtype), noise=variance)
    progress = Progress(
        zero, np.array(True), data.size, data.size, variance, zero, np.zeros(2, np.int32)
    )
    return State(selection, model, working, Predictions(nothing, nothing), clusters, progress)


def search(
    run: Runner, plan: Plan, data: Data, state: State, leniency: float
) -> tuple[Proposals, Array, Trace]:
    """Boost the residual. Returns the proposals, the noise that they leave, and a trace."""
    held, model, working = state.selection, state.model, state.working
    screening = any(listed is None for listed in data.search.listed)
    atoms, best_pairs = run(shortlist)(
        plan, data, working, state.predictions.fitted, model.noise, held if screening else None
    )
    given = run(overlaps)(data.sample, working, state.clusters, atoms, model, data.size)
    proposals, path, noise = run(propose)(
        plan.config,
        data.sample.X.shape[0],
        atoms.listing,
        given,
        held.terms,
        held.pooled,
        data.search.possible,
        data.size,
        np.array(leniency, working.y.dtype),
    )
    return proposals, noise, Trace(path, *best_pairs)


@stage(static=2)
def _pose(
    plan: Plan,
    slots: int,
    sample: Sample,
    working: Working,
    admitted: Admission,
    scalars: tuple[Array, ...],
) -> tuple[Problem, Refit]:
    """The moments of the admitted atoms, and their refit before its first update."""
    noise, ridge, size, rows, possible = scalars
    terms, zeros = admitted.selection.terms, 0 * admitted.selection.evidence
    atoms, source = order_atoms(plan, terms, admitted.selection.wanted, slots)
    own = sample.weighted(working.weights).for_terms(terms)
    moments = own.moments(lambda rows: rows.design(atoms), own.design_cost(atoms), working.y)
    log_frequency = menu_frequencies(plan, terms, sample.basis)[0][source]
    empty = Posterior.empty(0, plan.order, noise.dtype)
    blank = 0 * moments.mean
    model = replace(
        empty,
        atoms=atoms,
        coefficients=blank,
        mean=blank,
        root=jnp.diag(blank),
        penalty=blank,
        noise=noise.clip(*working.noise_range),
        ridge=ridge,
    )
    fit = Refit(
        terms=terms,
        pooled=admitted.selection.pooled,
        model=model,
        log_variance=admitted.selection.log_variance[source],
        level=zeros,
        decay=jnp.zeros(terms.shape, zeros.dtype),
        evidence=Evidence(zeros, zeros, zeros, jnp.zeros((len(terms),) * 2, bool)),
        size=size,
        updates=jnp.int32(0),
        busy=jnp.array(True),
    )
    return Problem(moments, log_frequency, working.noise_range, possible, rows), fit


def admit_all(
    run: Runner, plan: Plan, data: Data, state: State, proposals: Proposals, noise: Array
) -> Admission:
    """Admit the proposals, to a list that is long enough if the runner can grow it."""
    held = data.sample.basis, state.selection
    admitted = run(admit)(plan, run.capacity.terms, *held, proposals, noise, state.progress.size)
    if run.grow("terms", admitted.terms):
        return admit_all(run, plan, data, state, proposals, noise)
    return admitted


def pose(
    run: Runner, plan: Plan, data: Data, state: State, admitted: Admission, noise: Array
) -> tuple[Problem, Refit]:
    """The refit of the admitted atoms, before its first update."""
    run.grow("atoms", admitted.atoms)
    scalars = noise, state.model.ridge, state.progress.size, data.size, data.search.possible
    return run(_pose)(plan, run.capacity.atoms, data.sample, state.working, admitted, scalars)


@stage(static=1, effort=0)
def _conclude(
    plan: Plan,
    basis: SmoothBasis,
    progress: Progress,
    admitted: Admission,
    after: tuple,
    validation: Validation,
    drift: Leaf,
) -> tuple[Selection, Progress]:
    """Spread the learnt priors over the terms' menus, and decide whether to go on."""
    config, size = plan.config, validation.size
    terms, pooled, level, decay, evidence, noise, atoms, log_variance = after
    held, owner = terms[:, 0] >= 0, atoms.owner
    log_frequency = menu_frequencies(plan, terms, basis)[0]
    learnt = level[:, None] - (decay[:, None] * log_frequency).sum(-1)
    # An atom that was left out of the refit cannot be larger than the residual.
    learnt = jnp.where(pooled[:, None], -jnp.inf, learnt.clip(max=jnp.log(noise)))
    learnt = learnt.at[jnp.where(owner >= 0, owner, len(terms)), atoms.entry].set(
        log_variance, mode="drop"
    )
    # The smoothest atom always stays, so that no term is left without one.
    learnt = learnt.at[:, 0].max(jnp.log(2 * config.least_strength * noise / size))

    lower = 1 - (noise + config.negligible) / (progress.least_noise + config.negligible)
    # A term that only replaces another counts if it fits a little better.
    grown = (held.sum() > progress.most_terms) | (lower > config.tolerance / 20)
    resized = size < (1 - 20 * config.tolerance) * progress.least_size
    gained = (lower > config.tolerance) | (held & admitted.new).any() & grown
    needed = jnp.stack([admitted.terms, admitted.atoms])
    fits = (needed <= np.array([len(terms), len(owner)])).all()
    rounds = progress.rounds + 1
    # A link's rounds can swing between two fits for ever, so later ones must drift more to go on.
    drifts = drift > config.tolerance * noise * jnp.square(rounds / PATIENT_ROUNDS).clip(1)
    busy = (gained | resized | drifts) & fits & (rounds < config.most_rounds)
    selection = Selection(
        terms, learnt, admitted.selection.wanted, pooled, evidence.given(validation.sandwich)
    )
    return selection, Progress(
        rounds,
        busy,
        size,
        jnp.minimum(size, progress.least_size),
        jnp.minimum(noise, progress.least_noise),
        jnp.maximum(held.sum(dtype=jnp.int32), progress.most_terms),
        needed,
    )


@stage(effort=0)
def _drift(searched: Working, working: Working, fitted: Array) -> Array:
    return jnp.where(searched.rough, jnp.inf, working.weights @ (fitted - working.about) ** 2)


def _refit(
    run: Runner,
    plan: Plan,
    data: Data,
    target: Target,
    admitted: Admission,
    noise: Array,
    state: State,
) -> State:
    config, dtype, progress, searched = plan.config, target.y.dtype, state.progress, state.working
    if target.link:
        fitted = state.predictions.fitted
        working = run(next_working)(target, data.sample.weights, searched, fitted, progress.rounds)
        state = replace(state, working=working)
    problem, fit = pose(run, plan, data, state, admitted, noise)
    unvalidated = Validation(np.ones(run.capacity.terms, dtype), progress.size)

    # Validation reads all the rows, so it runs only once the moments alone prune nothing more.
    def check(last: _Validated) -> _Validated:
        fit = last.fit
        validation, predictions = run(validate)(
            config,
            data.sample,
            state.working,
            state.clusters,
            fit.terms,
            fit.model,
            (data.size, fit.size),
        )
        return _Validated(run(settle)(config, problem, fit, validation), validation, predictions)

    fit = run(settle)(config, problem, fit, unvalidated)
    done = run.loop(check, _Validated(fit, unvalidated, state.predictions))
    fit, model = done.fit, done.fit.model
    drift = (
        run(_drift)(searched, state.working, done.predictions.fitted)
        if target.link
        else np.zeros((), dtype)
    )
    selection, progress = run(_conclude)(
        plan,
        data.sample.basis,
        progress,
        admitted,
        (
            fit.terms,
            fit.pooled,
            fit.level,
            fit.decay,
            fit.evidence,
            model.noise,
            model.atoms,
            fit.log_variance,
        ),
        done.validation,
        drift,
    )
    return State(selection, model, state.working, done.predictions, state.clusters, progress)


def advance(run: Runner, plan: Plan, data: Data, target: Target, state: State) -> State:
    """One round."""
    proposals, noise, trace = search(run, plan, data, state, 1.0)
    admitted = admit_all(run, plan, data, state, proposals, noise)
    refit = partial(_refit, run, plan, data, target, admitted, noise)

    def stop(state: State) -> State:
        return replace(state, progress=replace(state.progress, busy=np.array(False)))

    # A link's problem, or a refit by clusters, changes even if the atoms do not.
    if target.link or state.clusters is not None:
        return run.after_round(refit(state), trace)
    return run.after_round(run.when(admitted.news, refit, stop, state), trace)


def held_out_by(run: Runner, plan: Plan, data: Data, state: State, clusters: Leaf) -> State:
    """A fit that counted single rows, validated by leaving out whole clusters."""
    terms, sizes = state.selection.terms, (data.size, state.progress.size)
    found = run(validate)(
        plan.config, data.sample, state.working, clusters, terms, state.model, sizes
    )
    return replace(state, predictions=found[1], clusters=clusters)
