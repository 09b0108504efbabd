"""The smooth refit: ridge regression whose prior is learnt, and pruning by marginal likelihood."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..arrays import pytree
from ..dictionary.sample import Moments
from .posterior import Posterior, noise_variance, solve
from .priors import prior_learner
from .selection import doomed, evidence, without
from .validation import Validation

UPDATES = 3
MOST_UPDATES = 10


@pytree
class Refit:
    """The terms that survive, their fit, and the priors to use next."""

    terms: Array
    model: Posterior
    log_variance: Array
    """(atoms,), from each term's `level` and `decay`."""
    level: Array
    decay: Array
    gain: Array
    coupled: Array
    validation: Validation
    updates: Array
    busy: Array


def refit(
    terms: Array,
    start: Posterior,
    moments: Moments,
    log_variance: Array,
    log_frequency: Array,
    *,
    size: Array,
    possible: Array,
    validate: Callable[[Posterior], Validation],
    prune: Array,
    skip: Array,
) -> Refit:
    """Alternate between solving, learning the priors and pruning, until no term fails.

    `start` gives the atoms and a first noise variance; `log_variance` (atoms,) is their first
    prior and `log_frequency` (atoms, order) their factors'. With `skip`, nothing is done.
    """
    count = len(terms)
    learn = prior_learner(moments.covariance.diagonal(), log_frequency, start.ridge, count, size)

    def pruned(fit: Refit, allowed: Array) -> Refit:
        gain = fit.gain / fit.validation.inflation
        dropped = doomed(fit.terms, gain, fit.coupled, possible) & prune & allowed
        kept, atoms = without(fit.terms, fit.model.atoms, dropped)
        model = replace(fit.model, atoms=atoms)
        return replace(fit, terms=kept, model=model, busy=fit.busy | dropped.any())

    def update(last: Refit) -> Refit:
        before, owner = last.model, last.model.atoms.owner
        model = solve(before.atoms, moments, last.log_variance, size, before.noise, before.ridge)
        level, decay = learn(model)
        gain, coupled = evidence(model, count, size)
        noise = noise_variance(model, moments, size)
        moving = jnp.abs(jnp.log(noise / before.noise)) > 0.02
        moved = replace(
            last,
            model=replace(model, noise=noise),
            log_variance=level[owner] - (decay[owner] * log_frequency).sum(1),
            level=level,
            decay=decay,
            gain=gain,
            coupled=coupled,
            updates=last.updates + 1,
            busy=last.updates + 1 < jnp.where(moving, MOST_UPDATES, UPDATES),
        )
        # A factorisation that fails is tried again with a larger ridge.
        retry = replace(last, model=replace(before, ridge=4 * before.ridge), busy=before.ridge < 1)
        sound = jnp.isfinite(gain.sum() + level.sum())
        moved = pruned(moved, last.updates > 0)
        return jax.tree.map(lambda a, b: jnp.where(sound, a, b), moved, retry)

    def settle(fit: Refit) -> Refit:
        # Validation reads the rows, so it waits until the moments have nothing more to say.
        fit = lax.while_loop(lambda fit: fit.busy, update, fit)
        return pruned(replace(fit, validation=validate(fit.model)), jnp.array(True))

    zeros = jnp.zeros(count, size.dtype)
    first = Refit(
        terms=terms,
        model=start,
        log_variance=log_variance,
        level=zeros,
        decay=jnp.zeros(terms.shape, size.dtype),
        gain=zeros,
        coupled=jnp.zeros((count, count), bool),
        validation=Validation(start.noise, zeros + 1),
        updates=jnp.int32(0),
        busy=~skip,
    )
    return lax.while_loop(lambda fit: fit.busy, settle, first)
