"""Replicates of a default fit, each one Newton step from a fit of all the plausible terms.

The candidates are the model's terms, the near misses and their stand-ins. A replicate reweights
the rows and perturbs the prior, which is the weighted Bayesian bootstrap (Newton, Polson and Xu,
2021). The step reuses the candidates' factorisation, and no term is pruned from it, so that the
intervals keep the doubt about which terms act.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..analysis.decomposition import Heads, Pieces, decompose, summarise
from ..analysis.resampling import reweighted
from ..arrays import Leaf, divide, first, full_precision, membership, pytree
from ..config import Config
from ..dictionary.plan import Plan
from ..dictionary.sample import Moments, Sample
from ..dictionary.terms import Atoms, menus
from ..stages import Runner, stage
from .estimator import Estimate, Reference, decompose_fit
from .preparation import Data
from .proposal import Proposals
from .regression.links import Target, Working
from .regression.posterior import Posterior, solve
from .regression.refit import Problem, Refit
from .regression.selection import Evidence, prune, thresholds, weigh
from .regression.validation import Predictions, centred, validate
from .rounds import State, admit_all, pose, search


@pytree
class Contest:
    """The choice among terms, with each term's fitted function taken as a single atom."""

    directions: Leaf
    """(terms, atoms): those functions, with unit variance."""
    moments: Moments
    log_variance: Leaf
    handicap: Leaf
    """(3, terms): each one's z-score, Occam factor and freedom as a single atom, less its own."""
    size: Leaf
    possible: Leaf


@pytree
class Candidates:
    """The fit from which replicates step."""

    terms: Leaf
    model: Posterior
    pieces: Pieces
    contest: Contest
    sandwich: Leaf
    errors: Leaf
    """(n,): each row's residual times its weight, enlarged for the row's own leverage."""
    clusters: Leaf | None
    S: Leaf
    needed: Leaf


@pytree
class Replicate:
    """One replicate, in the candidates' slots and the units of the target."""

    selected: Leaf
    S: Leaf
    components: Leaf
    offsets: Leaf
    variance: Leaf
    """Of the output."""
    intercept: Leaf


@stage(static=1)
def _with_stand_ins(config: Config, proposals: Proposals, fit: Estimate) -> Proposals:
    """Also propose each term with one of its inputs swapped for a stand-in."""
    place, found = first(fit.stand_ins.ravel() >= 0, config.shortlist)
    slot, side, _ = at = jnp.unravel_index(place, fit.stand_ins.shape)
    term = fit.terms[slot].at[np.arange(len(place)), side].set(fit.stand_ins[at])
    last = jnp.iinfo(term.dtype).max
    term = jnp.sort(jnp.where(term < 0, last, term), 1)
    term = jnp.where(term == last, -1, term)
    variance = fit.indices.structural[slot] * fit.variance
    return Proposals.join(
        proposals, Proposals.of(term, (term >= 0).astype(term.dtype), found, variance)
    )


def _as_atoms(terms: Array) -> Atoms:
    slots = np.arange(len(terms), dtype=np.int32)
    return Atoms(terms, terms, jnp.where(terms[:, 0] >= 0, slots, -1), slots)


def _standing(evidence: Evidence) -> Array:
    return jnp.stack([jnp.sqrt(evidence.fit.clip(0)), evidence.occam, evidence.freedom])


def _judge(config: Config, contest: Contest, atoms: Atoms, like: Posterior) -> Evidence:
    model = solve(
        atoms, contest.moments, contest.log_variance, contest.size, like.noise, like.ridge
    )
    found = weigh(config, model, jnp.zeros(len(atoms.owner), bool), contest.size)
    z, occam, freedom = _standing(found) - contest.handicap
    return Evidence(z.clip(0) ** 2, occam, freedom, found.rivals)


@stage(static=1)
def _solve_candidates(
    config: Config, problem: Problem, fit: Refit, noise: Array
) -> tuple[Posterior, Contest]:
    """The priors are not learnt again, since that would silence every term that has a stand-in."""
    moments, size, count = problem.moments, fit.size, len(fit.terms)
    # Near copies make the system worse than the one for which the ridge was found.
    model = solve(fit.model.atoms, moments, fit.log_variance, size, noise, 4 * fit.model.ridge)
    own = membership(model.atoms.owner, count, size) * model.coefficients[None]
    variance = ((own @ moments.covariance) * own).sum(1)
    own *= jnp.sqrt(divide(1.0, variance))[:, None]
    reduced = replace(
        moments,
        mean=0 * variance,
        covariance=own @ moments.covariance @ own.T,
        cross=own @ moments.cross,
    )
    whole = _standing(weigh(config, model, jnp.zeros(count, bool), size))
    log_variance = jnp.log(variance + noise / size)
    contest = Contest(own, reduced, log_variance, 0 * whole, size, problem.possible)
    single = _standing(_judge(config, contest, _as_atoms(fit.terms), model))
    return model, replace(contest, handicap=single - whole)


@stage(static=2)
def _short_pieces(plan: Plan, slots: int, terms: Array, pieces: Pieces, head: Array) -> Pieces:
    """The pieces with only the heads that were chosen."""
    heads, blank = pieces.heads, jnp.zeros((len(terms), menus(plan).shape[1]), bool)
    wanted = blank.at[heads.owner, heads.entry].max(head[len(terms) :])
    return Pieces.of(plan, slots, terms, pieces.atoms, wanted)


@stage(effort=0)
def _errors(
    working: Working, predictions: Predictions, needed: tuple[Array, ...]
) -> tuple[Array, Array]:
    # Halfway to the held-out residual undoes the shrinkage by leverage, to first order.
    errors = working.y - (predictions.fitted + predictions.held_out) / 2
    return working.weights * errors, jnp.stack(needed)


def find_candidates(
    run: Runner,
    plan: Plan,
    data: Data,
    target: Target,
    state: State,
    fit: Estimate,
    reference: Reference | None,
) -> Candidates:
    """Admit the near misses and the stand-ins, and decompose the fit that holds them all."""
    config, working, noise = plan.config, state.working, state.model.noise
    proposals = run(_with_stand_ins)(
        config, search(run, plan, data, state, config.near_miss)[0], fit
    )
    admitted = admit_all(run, plan, data, state, proposals, noise)
    problem, refit = pose(run, plan, data, state, admitted, noise)
    model, contest = run(_solve_candidates)(config, problem, refit, noise)
    terms = refit.terms
    validation, predictions = run(validate)(
        config, data.sample, working, state.clusters, terms, model, (data.size, refit.size)
    )
    pieces, head, found, heads = decompose_fit(run, plan, data, target, terms, model, reference)
    pieces = run(_short_pieces)(plan, run.slots_for(head), terms, pieces, head)
    errors, needed = run(_errors)(working, predictions, (admitted.terms, admitted.atoms, heads))
    return Candidates(
        terms,
        model,
        pieces,
        contest,
        validation.sandwich,
        errors,
        state.clusters,
        found.indices.S,
        needed,
    )


def _select(config: Config, candidates: Candidates, push: Array) -> Array:
    """Which terms the refit would keep, once the atoms' covariances with y have moved by `push`."""
    contest = candidates.contest
    cross = contest.moments.cross + contest.directions @ push
    contest = replace(contest, moments=replace(contest.moments, cross=cross))

    def step(state: tuple[Array, Atoms, Array]) -> tuple[Array, Atoms, Array]:
        terms, atoms, _ = state
        found = _judge(config, contest, atoms, candidates.model)
        evidence = found.given(candidates.sandwich)
        threshold = thresholds(config, terms, contest.possible)
        return prune(config, terms, atoms, evidence, found.rivals, threshold)

    start = candidates.terms, _as_atoms(candidates.terms), jnp.array(True)
    return lax.while_loop(lambda state: state[2], step, start)[0][:, 0] >= 0


@full_precision
def replicate(
    plan: Plan,
    sample: Sample,
    target: Target,
    candidates: Candidates,
    reference: Reference | None,
    key: Array,
    drawn: tuple[Array, Array] | None = None,
) -> Replicate:
    """The replicate of this key. A failure shows as values that are not finite.

    If y holds a surrogate's values, `drawn` gives one draw of them in place of the rows' noise,
    and the `spread` of the rows as a measure.
    """
    terms, model, pieces = candidates.terms, candidates.model, candidates.pieces
    sample, y, spread = sample.for_terms(terms), target.y, jnp.ones((), target.y.dtype)
    weights = reweighted(sample.weights, key, candidates.clusters)
    if drawn is None:
        pull = candidates.errors * (divide(weights, sample.weights) - 1)
        shake = jax.random.normal(jax.random.fold_in(key, 1), model.penalty.shape, jnp.float32)
        prior = shake.astype(y.dtype) * jnp.sqrt(
            model.penalty * model.noise / candidates.contest.size
        )
    else:
        y, spread = drawn
        pull, prior = sample.weights * (y - target.y), 0 * model.penalty
    push = sample.sum(
        lambda rows, e: centred(rows, model) @ e, sample.design_cost(model.atoms), pull
    )
    coefficients = model.coefficients + model.solve(push + prior)

    noise, modelled = target.noise, bool(reference or target.link)
    if modelled:
        squares = divide(candidates.errors, sample.weights) ** 2
        noise = model.noise * divide(weights @ squares, sample.weights @ squares)
    measure = sample
    if reference:
        measure, spread = reference.some.for_terms(terms), reference.spread
        y, weights = measure.weights, reweighted(measure.weights, key)
    measure = measure.weighted(measure.weights + spread * (weights - measure.weights))
    moments = pieces.moments(measure, coefficients, y)
    parts = decompose(
        Heads.of(plan),
        terms,
        pieces.owner,
        pieces.head,
        pieces.weights(coefficients),
        moments.covariance,
    )
    found = summarise(parts, moments, noise, jnp.array(modelled))
    components = pieces.on_atoms(parts, coefficients)
    intercept = model.y_mean + pull.sum() - model.mean @ coefficients + found.offsets.sum()
    selected = _select(plan.config, candidates, push)
    return Replicate(
        selected, found.indices.S, components, found.offsets, found.variance, intercept
    )


def debiased(draws: Leaf, centre: Leaf) -> Leaf:
    """Shift draws (replicates, terms) by twice their mean's distance from the fit that they mimic.

    They then lie as far to one side of that fit as the fit is expected to lie to the other side
    of the truth.
    """
    return draws + 2 * (centre - draws.mean(0))[None]
