"""Learning how large and how smooth each term is, by marginal likelihood over a grid.

An atom's coefficient has prior variance exp(level - sum of decay * log frequency over its
factors), with a level and decays for each term.
"""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...arrays import divide, membership, rounding
from ...config import Config
from ...dictionary.terms import strictly_within
from .posterior import Posterior

# The grid of the share of pooled lines that act, and of their variance over the last update's.
SHARES, SLABS = (1.0, 0.7, 0.5, 0.35, 0.25), (1.0, 1.5, 2.2, 3.3)
# The mean variance inflation factor up to which that grid is used.
MOST_INFLATION = 2.0


def prior_learner(
    config: Config, information: Array, log_frequency: Array, ridge: Array, terms: int, size: Array
) -> Callable[[Posterior, Array], tuple[Array, Array]]:
    """Make the map from a fit to each term's level and decays, averaged over the grid.

    `information` (atoms,) holds the atoms' variances, and `log_frequency` (atoms, order) their
    factors'. The likelihood is taken atom by atom, with the true slope at the present prior. That
    is exact for orthogonal atoms, and MacKay's cautious update for atoms that can stand in for
    each other. Each atom has a `say` from 0 to 1.
    """
    dtype, order = size.dtype, log_frequency.shape[1]
    shapes = np.array(list(itertools.product(range(len(config.decays)), repeat=order)))
    decays, levels = np.array(config.decays, dtype)[shapes], np.arange(*config.levels, dtype=dtype)
    log_prior = np.array(config.decay_log_prior, dtype)[shapes].sum(1).repeat(len(levels))
    information = information.clip(ridge)
    strength = jnp.exp(-log_frequency @ decays.T)[..., None] * np.exp(levels)[None, None]
    strength = jnp.minimum(strength, 1 / ridge).reshape(len(information), -1)
    spread = 1 + strength * information[:, None]
    complexity, misfit = jnp.log(spread), 1 / spread

    def learn(model: Posterior, say: Array) -> tuple[Array, Array]:
        undo_shrinkage = 1 + model.penalty / information
        price = model.determined * undo_shrinkage
        signal = size / model.noise * information * (model.coefficients * undo_shrinkage) ** 2
        sums = membership(model.atoms.owner, terms, size) * say[None]
        cost = (sums * price[None]) @ complexity + (sums * signal[None]) @ misfit
        chance = jax.nn.softmax(config.sharpness * (log_prior[None] - cost / 2))
        chance = chance.reshape(terms, len(decays), len(levels))
        return chance.sum(1) @ levels + jnp.log(model.noise / size), chance.sum(2) @ decays

    return learn


def cancelling_variance(
    config: Config, terms: Array, model: Posterior, covariance: Array, size: Array
) -> Array:
    """The prior variance that each atom needs in order to cancel its part of larger terms.

    A pure interaction of correlated inputs is a product less large functions of each. Under their
    own smooth priors those would cost more evidence than the interaction brings. So they get the
    variance that the data ask for (Tipping, 2001), up to the size of that part.
    """
    owner, coefficients = model.atoms.owner, model.coefficients
    own = membership(owner, len(terms), size) * coefficients[None]
    on_atoms, larger = own @ covariance, strictly_within(terms)[:, owner]
    part = jnp.where(larger, on_atoms, 0).sum(0) ** 2
    by_chance = (on_atoms * own).sum(1) @ larger.astype(size.dtype) / size
    most = (part - 2 * config.strong_evidence * by_chance).clip(0)
    return jnp.minimum(divide(coefficients**2, model.determined), most)


def pooled_variance(config: Config, model: Posterior, pooled: Array, size: Array) -> Array:
    """The prior variance of each `pooled` line, if only a share of them act.

    All acting lines have one variance, from MacKay's update. Each line then gets the Gaussian prior
    that shrinks it as that spike and slab would (Johnstone and Silverman, 2004).
    """
    determined = model.determined.clip(rounding(size), 1 - rounding(size))
    shared = divide(pooled @ model.coefficients**2, pooled @ determined)
    # Each line's estimate and its variance, without its own prior.
    estimate = model.coefficients / determined
    inflation = (1 - determined) / determined / model.penalty
    error = model.noise / size * inflation
    share, slab = (grid.reshape(-1, 1).astype(size.dtype) for grid in np.meshgrid(SHARES, SLABS))
    kept = shared * slab / (shared * slab + error[None])
    acts = jnp.log(share) + (jnp.log1p(-kept) + kept * (estimate**2 / error)[None]) / 2
    either = jnp.logaddexp(acts, jnp.log1p(-share))
    evidence = 2 * jnp.where(pooled[None], either, 0).sum(1)
    # Collinear lines' estimates are far from independent, and cannot say which of them act.
    apart = jnp.where(pooled, inflation - MOST_INFLATION, 0).sum() < 0
    best = evidence.argmax() * (apart & (evidence.max() > evidence[0] + config.extra_threshold))
    shrunk = jnp.exp(acts - either)[best] * kept[best]
    return jnp.where(best > 0, error * shrunk / (1 - shrunk), shared)
