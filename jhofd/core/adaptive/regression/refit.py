"""The empirical-Bayes refit: solve, learn the priors and prune, until nothing changes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...arrays import Leaf, divide, pytree
from ...config import Config
from ...dictionary.sample import Moments
from ...stages import stage
from .posterior import Posterior, noise_variance, solve
from .priors import cancelling_variance, pooled_variance, prior_learner
from .selection import Evidence, failing, prune, singly, thresholds, weigh
from .validation import Validation

# A factorisation that fails is tried again with a ridge so many times as large.
RIDGE_GROWTH = 4
# A failing term takes the blame from those whose sandwich ratios are so many times smaller.
BLAME = 4


@pytree
class Problem:
    """What stays fixed while some atoms are refitted."""

    moments: Moments
    log_frequency: Leaf
    """(atoms, order): of each atom's factors."""
    noise_range: Leaf
    possible: Leaf
    rows: Leaf
    """What the rows would be worth if they were independent."""


@pytree
class Refit:
    """The terms that survive, their fit, and the priors to use next."""

    terms: Leaf
    pooled: Leaf
    model: Posterior
    log_variance: Leaf
    """(atoms,), from each term's `level` and `decay`."""
    level: Leaf
    decay: Leaf
    evidence: Evidence
    size: Leaf
    """The effective number of rows."""
    updates: Leaf
    busy: Leaf
    """Whether the model is new, and so waits to be validated."""


@stage(static=1, effort=1)
def settle(config: Config, problem: Problem, fit: Refit, validation: Validation) -> Refit:
    """Prune a validated fit, and update it until no term fails. A fit with no updates starts."""
    count, moments, log_frequency = len(fit.terms), problem.moments, problem.log_frequency
    # Rows that prove to be worth less than was assumed call for a new fit before any pruning.
    overrated = validation.size < (1 - 20 * config.tolerance) * fit.size
    size, (fewest, most) = jnp.where(overrated, validation.size, fit.size), config.updates
    fit = replace(fit, size=size, updates=jnp.where(overrated, 0, fit.updates))
    information = moments.covariance.diagonal()

    least = size / problem.rows
    clustered = least < 1 - config.tolerance
    # Few clusters give a rough sandwich, so Student's tails take the place of the normal's.
    relative = (fit.evidence.fit / validation.sandwich / size).clip(config.tolerance)
    sandwich = validation.sandwich * jnp.where(clustered, relative / jnp.log1p(relative), 1)
    sandwich = jnp.where(fit.updates == 0, least, sandwich)
    # A term that fits what it should not spoils the held-out residuals of all. So the others are
    # judged by them only once it has gone.
    threshold = thresholds(config, singly(fit.terms, fit.pooled), problem.possible)
    suspect = failing(fit.terms, fit.evidence.given(sandwich), threshold) & ~fit.pooled
    spared = BLAME * sandwich < jnp.where(suspect, sandwich, 0).max()
    sandwich = jnp.where(spared, least, sandwich)
    # Whether a term varies within clusters, only a validation of the present fit can show.
    later = jnp.where(clustered, least, sandwich)

    def pruned(fit: Refit, sandwich: Array) -> Refit:
        evidence = fit.evidence.given(sandwich)
        threshold = thresholds(config, singly(fit.terms, fit.pooled), problem.possible)
        dense = jnp.where(fit.pooled, evidence, 0).sum() > config.extra_threshold
        evidence = jnp.where(fit.pooled | fit.busy, jnp.inf, evidence)
        terms, atoms, dropped = prune(
            config, fit.terms, fit.model.atoms, evidence, fit.evidence.rivals, threshold
        )
        # The background is every term's rival, so it breaks up only once the others all hold.
        broken = fit.pooled.any() & ~(dense | dropped | fit.busy)
        return replace(
            fit,
            terms=terms,
            pooled=fit.pooled & ~broken,
            model=replace(fit.model, atoms=atoms),
            busy=fit.busy | dropped | broken,
        )

    def update(learn: Callable, last: Refit) -> Refit:
        before, owner = last.model, last.model.atoms.owner
        model = solve(before.atoms, moments, last.log_variance, size, before.noise, before.ridge)
        extra = (
            cancelling_variance(config, last.terms, model, moments.covariance, size)
            * config.cancelling
        )
        level, decay = learn(model, (1 - divide(extra, jnp.exp(last.log_variance))).clip(0) ** 2)
        noise = noise_variance(model, moments, size).clip(*problem.noise_range)
        moving = jnp.abs(jnp.log(noise / before.noise)) > 2 * config.tolerance
        busy = last.updates + 1 < jnp.where(moving, most, fewest)
        # Weighing costs as much as solving, so it waits until the priors have settled.
        evidence = lax.cond(
            busy, lambda: last.evidence, lambda: weigh(config, model, last.pooled, size)
        )
        learnt = jnp.logaddexp(level[owner] - (decay[owner] * log_frequency).sum(1), jnp.log(extra))
        pooled = last.pooled[owner] & (owner >= 0)
        shared = pooled_variance(config, model, pooled, size)
        moved = replace(
            last,
            model=replace(model, noise=noise),
            log_variance=jnp.where(pooled, jnp.log(shared), learnt),
            level=level,
            decay=decay,
            evidence=evidence,
            updates=last.updates + 1,
            busy=busy,
        )
        # Past any sensible ridge the values themselves are at fault, and the fit ends as NaN.
        retry = replace(last, model=replace(before, ridge=RIDGE_GROWTH * before.ridge))
        sound = jnp.isfinite(evidence.fit.sum() + level.sum()) | (before.ridge >= 1)
        return jax.tree.map(lambda a, b: jnp.where(sound, a, b), pruned(moved, later), retry)

    def until_settled(fit: Refit) -> Refit:
        learn = prior_learner(config, information, log_frequency, fit.model.ridge, count, size)
        return replace(
            lax.while_loop(lambda fit: fit.busy, partial(update, learn), fit), busy=fit.busy
        )

    first = pruned(replace(fit, busy=fit.updates == 0), sandwich)
    return lax.cond(first.busy, until_settled, lambda fit: fit, first)
