"""The smooth refit: ridge regression whose prior is learnt, and pruning by marginal likelihood.

An atom's coefficient has prior variance exp(level - sum of decay * log frequency over its
factors), with a level and decays for each term. y has unit variance.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import membership, pytree
from .posterior import Posterior, determined, noise_variance, solve
from .sample import Moments
from .selection import doomed, evidence, without
from .validation import Validation

LEVELS = np.arange(-4.0, 27.0, 1.25)
DECAYS = np.array([1.0, 2.5, 4.0, 6.0, 9.0, 14.0])
DECAY_LOG_PRIOR = np.array([-2.5, -1.0, 0.0, 0.0, 0.0, 0.0])
SHARPNESS = 2.0
UPDATES = 3
MOST_UPDATES = 10


def _learn_priors(
    model: Posterior, moments: Moments, log_frequency: Array, terms: int, size: Array
) -> tuple[Array, Array]:
    """Each term's level and decays, averaged over a grid by their marginal likelihood.

    The likelihood is taken atom by atom, with the true slope at the present prior. That is exact
    for orthogonal atoms, and MacKay's cautious update for atoms that can stand in for each other.
    """
    dtype, order = size.dtype, log_frequency.shape[1]
    shapes = np.array(list(itertools.product(range(len(DECAYS)), repeat=order)))
    decays, levels = jnp.asarray(DECAYS[shapes], dtype), jnp.asarray(LEVELS, dtype)
    log_prior = jnp.asarray(DECAY_LOG_PRIOR[shapes].sum(1), dtype).repeat(len(levels))

    information = moments.covariance.diagonal().clip(model.ridge)
    undo_shrinkage = 1 + model.penalty / information
    price = determined(model) * undo_shrinkage
    signal = size / model.noise * information * (model.coefficients * undo_shrinkage) ** 2
    strength = jnp.exp(-log_frequency @ decays.T)[..., None] * jnp.exp(levels)[None, None]
    strength = jnp.minimum(strength, 1 / model.ridge).reshape(len(price), -1)
    spread = 1 + strength * information[:, None]
    cost = price[:, None] * jnp.log(spread) + signal[:, None] / spread
    score = log_prior[None] - membership(model.atoms.owner, terms, size) @ cost / 2
    chance = jax.nn.softmax(SHARPNESS * score).reshape(terms, len(decays), len(levels))
    return chance.sum(1) @ levels + jnp.log(model.noise / size), chance.sum(2) @ decays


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

    def pruned(fit: Refit, allowed: Array) -> Refit:
        gain = fit.gain / fit.validation.inflation
        dropped = doomed(fit.terms, gain, fit.coupled, possible) & prune & allowed
        kept, atoms = without(fit.terms, fit.model.atoms, dropped)
        model = replace(fit.model, atoms=atoms)
        return replace(fit, terms=kept, model=model, busy=fit.busy | dropped.any())

    def update(last: Refit) -> Refit:
        before, owner = last.model, last.model.atoms.owner
        model = solve(before.atoms, moments, last.log_variance, size, before.noise, before.ridge)
        level, decay = _learn_priors(model, moments, log_frequency, count, size)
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
