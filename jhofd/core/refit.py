"""The smooth refit: ridge regression whose prior is learnt, and pruning by marginal likelihood.

An atom's coefficient has prior variance exp(level - sum of decay * log frequency over its
factors), with a level and decays for each term. y has unit variance.
"""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from .arrays import membership, pytree
from .sample import Moments
from .terms import Atoms, orders, strictly_within

# A prior's strength is its variance over noise / n: above 1, the data outweigh it.
WEAKEST = 0.01
SMALLEST_RIDGE = 4e-6
SMALLEST_NOISE = 2e-6
LEVELS = np.arange(-4.0, 27.0, 1.25)
DECAYS = np.array([1.0, 2.5, 4.0, 6.0, 9.0, 14.0])
DECAY_LOG_PRIOR = np.array([-2.5, -1.0, 0.0, 0.0, 0.0, 0.0])
SHARPNESS = 2.0
UPDATES = 3
MOST_UPDATES = 10
EXTRA_TOLL = 2.0
# Squared correlations between two terms' coefficients above which one can stand in for the other.
COUPLED = 0.1


@pytree
class Posterior:
    """The coefficients of some atoms, given their prior."""

    atoms: Atoms
    coefficients: Array
    intercept: Array
    root: Array
    """The inverse Cholesky factor of covariance + penalty."""
    penalty: Array
    noise: Array
    """The noise variance."""
    ridge: Array
    """The smallest penalty, which keeps the factorisation sound in float32."""

    @staticmethod
    def empty(atoms: Atoms, noise: Array, ridge: Array) -> "Posterior":
        """These atoms, all with coefficient zero."""
        zeros = np.zeros(len(atoms.owner), noise.dtype)
        return Posterior(atoms, zeros, 0 * noise, np.diag(zeros + 1), zeros + 1, noise, ridge)


def _cholesky(matrix: Array) -> Array:
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def solve(
    atoms: Atoms, moments: Moments, log_variance: Array, size: Array, noise: Array, ridge: Array
) -> Posterior:
    """Ridge regression on the atoms that have an owner, as if from `size` rows."""
    used = atoms.owner >= 0
    penalty = (noise / size * jnp.exp(-log_variance)).clip(
        ridge * (1 + moments.covariance.diagonal()), 1 / WEAKEST
    )
    penalty = jnp.where(used, penalty, 1)
    system = jnp.where(used[:, None] & used[None], moments.covariance, 0) + jnp.diag(penalty)
    root = solve_triangular(_cholesky(system), jnp.eye(len(used), dtype=noise.dtype), lower=True)
    coefficients = (root @ jnp.where(used, moments.cross, 0)) @ root
    intercept = moments.y_mean - moments.mean @ coefficients
    return Posterior(atoms, coefficients, intercept, root, penalty, noise, ridge)


def tolls(terms: Array, possible: Array, joining: int = 0) -> Array:
    """The evidence, as twice a log likelihood ratio, that a term of order 0, 1, ... must bring.

    It is the prior odds against one more of the `possible` terms of that order, and so falls as
    the model proves dense.
    """
    held = membership(orders(terms), len(possible), possible).sum(1) + joining
    return (2 * jnp.log((possible - held + 1).clip(1) / held.clip(1)) + EXTRA_TOLL).clip(1)


def evidence(model: Posterior, terms: int, size: Array) -> tuple[Array, Array]:
    """Twice the log likelihood ratio for each term given the others, and which terms are coupled."""
    owner = model.atoms.owner
    scaled = model.root * jnp.sqrt(model.penalty)[None]
    shrink = scaled.T @ scaled  # posterior over prior covariance
    own = jnp.where(owner[:, None] == owner[None], shrink, 0)
    root = _cholesky(own + 1e-5 * jnp.diag(own.diagonal()))
    whitened = solve_triangular(root, model.coefficients * jnp.sqrt(model.penalty), lower=True)
    sums = membership(owner, terms, size)
    gain = sums @ (size / model.noise * whitened**2 + 2 * jnp.log(root.diagonal()))
    relative = sums / shrink.diagonal()[None]
    return gain, relative @ shrink**2 @ relative.T > COUPLED


def doomed(terms: Array, gain: Array, coupled: Array, possible: Array) -> Array:
    """The terms to drop now: those that fail their toll, and are the worst of their rivals.

    A term stays while a larger one holds it. Rivals go one at a time, as each may fail only
    because the other is there.
    """
    order = orders(terms)
    surplus = gain - tolls(terms, possible)[order]
    failing = (order > 0) & (surplus < 0) & ~strictly_within(terms).any(0)
    surplus -= 0.02 * jnp.arange(len(terms), dtype=gain.dtype) / len(terms)
    return failing & ~(coupled & failing[None] & (surplus[None] < surplus[:, None])).any(1)


def without(terms: Array, atoms: Atoms, dropped: Array) -> tuple[Array, Atoms]:
    """Empty the slots of the dropped terms and disown their atoms."""
    owner = jnp.where(dropped[atoms.owner], -1, atoms.owner)
    return jnp.where(dropped[:, None], -1, terms), replace(atoms, owner=owner)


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
    price = _determined(model) * undo_shrinkage
    signal = size / model.noise * information * (model.coefficients * undo_shrinkage) ** 2
    strength = jnp.exp(-log_frequency @ decays.T)[..., None] * jnp.exp(levels)[None, None]
    strength = jnp.minimum(strength, 1 / model.ridge).reshape(len(price), -1)
    spread = 1 + strength * information[:, None]
    cost = price[:, None] * jnp.log(spread) + signal[:, None] / spread
    score = log_prior[None] - membership(model.atoms.owner, terms, size) @ cost / 2
    chance = jax.nn.softmax(SHARPNESS * score).reshape(terms, len(decays), len(levels))
    return chance.sum(1) @ levels + jnp.log(model.noise / size), chance.sum(2) @ decays


def _determined(model: Posterior) -> Array:
    """The share of each coefficient that the data determine: its degrees of freedom."""
    return (1 - model.penalty * (model.root**2).sum(0)).clip(0)


def noise_variance(model: Posterior, moments: Moments, size: Array, spent: int = 1) -> Array:
    """The residual variance for each degree of freedom left.

    A fit under bootstrap weights has `spent` each of its own twice.
    """
    freedom = spent * (_determined(model).sum() + 1)
    fitted = model.coefficients @ (moments.cross + model.penalty * model.coefficients)
    return ((moments.y_variance - fitted) / (1 - freedom / size).clip(0.1)).clip(SMALLEST_NOISE)


@pytree
class Refit:
    """The terms that survived, their fit, and the priors to use next."""

    terms: Array
    model: Posterior
    level: Array
    decay: Array
    gain: Array


def refit(
    terms: Array,
    start: Posterior,
    moments: Moments,
    log_variance: Array,
    log_frequency: Array,
    size: Array,
    possible: Array,
    prune: Array,
) -> Refit:
    """Alternate between solving, learning the priors and pruning, until no term fails.

    `start` gives the atoms and a first noise variance; `log_variance` (atoms,) is their first
    prior and `log_frequency` (atoms, order) their factors'.
    """
    count = len(terms)

    def update(state: tuple) -> tuple:
        last, log_variance, done, _ = state
        before = last.model
        model = solve(before.atoms, moments, log_variance, size, before.noise, before.ridge)
        gain, coupled = evidence(model, count, size)
        level, decay = _learn_priors(model, moments, log_frequency, count, size)
        owner = model.atoms.owner
        target = level[owner] - (decay[owner] * log_frequency).sum(1)
        dropped = doomed(last.terms, gain, coupled, possible) & prune & (done > 0)
        kept, atoms = without(last.terms, model.atoms, dropped)
        model = replace(model, atoms=atoms, noise=noise_variance(model, moments, size))
        moving = jnp.abs(jnp.log(model.noise / before.noise)) > 0.02
        busy = dropped.any() | (done + 1 < jnp.where(moving, MOST_UPDATES, UPDATES))
        moved = (
            Refit(kept, model, level, decay, gain),
            target,
            done + 1,
            busy,
        )
        # A factorisation that fails is tried again with a larger ridge.
        stiffer = replace(last, model=replace(before, ridge=4 * before.ridge))
        retry = stiffer, log_variance, done, before.ridge < 1
        sound = jnp.isfinite(gain.sum() + level.sum())
        return jax.tree.map(lambda a, b: jnp.where(sound, a, b), moved, retry)

    zeros = jnp.zeros(count, size.dtype)
    first = Refit(terms, start, zeros, jnp.zeros(terms.shape, size.dtype), zeros)
    return lax.while_loop(
        lambda state: state[3], update, (first, log_variance, jnp.int32(0), jnp.array(True))
    )[0]
