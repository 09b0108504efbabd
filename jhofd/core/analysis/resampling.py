"""A bootstrap replicate: new row weights through selection, the fit, HOGS and the indices."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..adaptive.estimator import summarise
from ..adaptive.posterior import Posterior, noise_variance, solve
from ..adaptive.preparation import Data
from ..adaptive.selection import doomed, evidence, without
from ..arrays import Leaf, divide, full_precision, pytree, take
from ..dictionary.plan import Plan
from ..dictionary.sample import Moments, Sample
from ..dictionary.terms import Atoms
from .decomposition import decompose

REFERENCE_GROUPS = 64


@pytree
class Candidates:
    """The fit's terms and those that nearly made it, with the smoothing that replicates reuse."""

    terms: Leaf
    atoms: Atoms
    log_variance: Leaf
    head: Leaf
    noise: Leaf
    ridge: Leaf
    inflation: Leaf


@pytree
class Replicate:
    """One replicate, in the candidates' slots and the units of the standardised y."""

    selected: Leaf
    S: Leaf
    components: Leaf
    offsets: Leaf
    variance: Leaf
    """Of the output."""


@full_precision
def group_moments(reference: Sample, terms: Array, atoms: Atoms) -> tuple[Array, Moments]:
    """The weight and moments of random groups of the reference's rows.

    Reweighting these shows the reference's own sampling error without reading it again.
    """
    reference = reference.for_terms(terms)
    rows = jax.random.permutation(jax.random.key(0), len(reference.weights))

    def one(group: Array) -> tuple[Array, Moments]:
        X, weights, stored = take((reference.X, reference.weights, reference.stored), (..., group))
        share = weights.sum()
        part = replace(reference, X=X, weights=divide(weights, share), stored=stored)
        return share, part.moments(atoms)

    return lax.map(one, rows.reshape(REFERENCE_GROUPS, -1))


def replicate_key(seed: Leaf, number: Leaf) -> Array:
    """The key from which a replicate draws its weights."""
    return jax.random.fold_in(jax.random.key(seed), number)


def reweighted(weights: Array, key: Array, clusters: Array | None = None) -> Array:
    """A replicate's row weights. Padding at the end changes no other row's draw."""
    # Dirichlet weights repeat no row and leave none out, so no replicate loses a category.
    draws = jax.random.exponential(key, weights.shape, jnp.float32).astype(weights.dtype)
    weights *= draws if clusters is None else draws[clusters]
    return weights / weights.sum()


def _pooled(weights: Array, groups: Moments) -> Moments:
    pooled = jax.tree.map(lambda each: jnp.tensordot(weights, each, 1), groups)
    apart = groups.mean - pooled.mean[None]
    return replace(pooled, covariance=pooled.covariance + (apart.T * weights[None]) @ apart)


@full_precision
def replicate(
    plan: Plan,
    data: Data,
    y: Array,
    candidates: Candidates,
    reference: tuple[Array, Moments] | None,
    key: Array,
) -> Replicate:
    """Refit under the weights that `key` draws. A failure shows as values that are not finite."""
    atoms, size = candidates.atoms, data.size
    sample = replace(data.sample, weights=reweighted(data.sample.weights, key))
    moments = sample.for_terms(candidates.terms).moments(atoms, y)

    def select(state: tuple[Array, Posterior, Array]) -> tuple[Array, Posterior, Array]:
        terms, last, _ = state
        model = solve(last.atoms, moments, candidates.log_variance, size, last.noise, last.ridge)
        gain, coupled = evidence(model, len(terms), size)
        dropped = doomed(terms, gain / candidates.inflation, coupled, data.search.possible)
        terms, kept = without(terms, model.atoms, dropped)
        return terms, replace(model, atoms=kept), dropped.any()

    fitted = replace(atoms, owner=jnp.where(candidates.log_variance > -jnp.inf, atoms.owner, -1))
    empty = Posterior.empty(fitted, candidates.noise, 2 * candidates.ridge)
    terms, model, _ = lax.while_loop(
        lambda state: state[2], select, (candidates.terms, empty, jnp.array(True))
    )

    measure, noise = moments, None
    if reference is not None:
        measure = _pooled(reweighted(reference[0], jax.random.fold_in(key, 1)), reference[1])
        noise = noise_variance(model, moments, size, spent=2)
    components = decompose(
        plan, terms, atoms.owner, candidates.head, model.coefficients, measure.covariance
    )
    offsets, shares, variance = summarise(components, measure, noise)
    return Replicate(terms[:, 0] >= 0, shares.S, components, offsets, variance)
