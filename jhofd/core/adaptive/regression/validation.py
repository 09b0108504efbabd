"""Held-out residuals: the error to expect on new rows, and how noisy each term's rows are."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...arrays import Leaf, divide, membership, pytree
from ...config import Config
from ...dictionary.sample import Sample
from ...stages import stage
from .links import Working
from .posterior import Posterior

# Clusters are dealt into at most this many groups, which are as independent as they are.
GROUPS = 256
# A term that fits a cluster's own mean leaves almost no residual in the very direction that leaving
# it out enlarges most. So conjugate gradients must go on until that direction too is solved.
CONJUGATE_STEPS, CONJUGATE_TOLERANCE = 40, 1e-8
MOST_LOG_VARIANCE = 7.0
# The floors on one less the leverage, of a row and of a cluster, which may hold many quiet rows.
LEAST_LEFT, LEAST_LEFT_OF_CLUSTER = 1e-3, 3e-5


@pytree
class Validation:
    """What the held-out residuals say of the noise."""

    sandwich: Leaf
    """(terms,): the sandwich variance of each term's fit over the one that the refit assumed.

    It is large for a term that rests on an outlier, or on rows that are noisier than the rest.
    """
    size: Leaf
    """The number of independent rows that the rows are worth."""


@pytree
class Predictions:
    """At each row, from all rows and from those outside its cluster."""

    fitted: Leaf
    held_out: Leaf


def by_group(values: Array, clusters: Array) -> Array:
    """Sum (..., n) within each group of clusters, to (GROUPS, ...)."""
    return jax.ops.segment_sum(values.T, clusters % GROUPS, GROUPS)


def centred(rows: Sample, model: Posterior) -> Array:
    """The model's atoms less their means, (atoms, n)."""
    return rows.design(model.atoms) - model.mean[:, None]


def _leave_groups_out(
    sample: Sample, model: Posterior, residual: Array, clusters: Array
) -> tuple[Array, Array]:
    """Solve (I - H) e = residual, where H is the hat matrix within each group.

    Returns e, and the trace of the sandwich covariance of the coefficients (Rao and Scott, 1981).
    """
    w, cost, group = sample.weights, sample.design_cost(model.atoms), clusters % GROUPS

    def pulls(e: Array) -> Array:
        return sample.sum(
            lambda rows, e, g: by_group(centred(rows, model) * e[None], g), cost, w * e, group
        )

    def left(e: Array) -> Array:
        shifts = model.solve(pulls(e))
        own = sample.map(lambda rows, g: (centred(rows, model) * shifts[g].T).sum(0), cost, group)
        return (1 + LEAST_LEFT_OF_CLUSTER) * e - own - by_group(w * e, group)[group]

    def dot(a: Array, b: Array) -> Array:
        return by_group(w * a * b, group)[group]

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        e, rest, direction, k = state
        image, norm = left(direction), dot(rest, rest)
        length = divide(norm, dot(direction, image))
        rest -= length * image
        return e + length * direction, rest, rest + divide(dot(rest, rest), norm) * direction, k + 1

    def unsolved(state: tuple[Array, ...]) -> Array:
        return (w @ state[1] ** 2 > CONJUGATE_TOLERANCE * (w @ residual**2)) & (
            state[3] < CONJUGATE_STEPS
        )

    start: tuple[Array, ...] = 0 * residual, residual, residual, jnp.int32(0)
    e = lax.while_loop(unsolved, step, start)[0]
    return e, ((pulls(e) @ model.root.T) ** 2).sum()


def _variance_function(config: Config, sample: Sample, error: Array, size: Array) -> Array:
    """Each row's noise variance, log-linear in the inputs that clearly change it (Harvey, 1976).

    The few noisiest rows may happen to agree, and then their own residuals hide their noise.
    """
    w, p = sample.weights, len(sample.X)
    square = error**2
    log = jnp.log(square + config.tolerance**2 * (w @ square))
    log -= w @ log
    slopes = sample.main_scores(log)[:, 1]
    clear = size * slopes**2 > (2 * np.log(p) + config.strong_evidence) * (w @ log**2)
    slopes = jnp.where(clear, slopes, 0)
    index = sample.map(lambda rows: slopes @ rows.functions(2)[:, 1], sample.cost(p, 2))
    index *= divide(w @ (index * log), w @ index**2)
    shape = jnp.exp(index.clip(-MOST_LOG_VARIANCE, MOST_LOG_VARIANCE))
    # The mean of a log says little of a residual that is lumpy, so the likelihood has to agree.
    scale, even = w @ (square / shape), w @ square
    better = size * (jnp.log(even / scale) - w @ jnp.log(shape)) > config.strong_evidence
    return jnp.where(better, shape * jnp.minimum(scale, even / (w @ shape)), 0)


@stage(static=1)
def validate(
    config: Config,
    sample: Sample,
    working: Working,
    clusters: Array | None,
    terms: Array,
    model: Posterior,
    sizes: tuple[Array, Array],
) -> tuple[Validation, Predictions]:
    """Leave out each row, or each cluster, of a fit.

    `sizes` holds what the rows would be worth if independent, and what the fit took them for.
    """
    (rows_worth, size), y, whole = sizes, working.y, sample.weighted(working.weights)
    sample, cost = whole.for_terms(terms), 2 * sample.design_cost(model.atoms)
    w, design_effect = sample.weights, jnp.ones((), y.dtype)

    def predict(rows: Sample) -> tuple[Array, Array]:
        values = centred(rows, model)
        spread = ((model.root @ values) ** 2).sum(0) if clusters is None else rows.weights
        return model.y_mean + model.coefficients @ values, rows.weights * (1 + spread)

    fitted, leverage = sample.map(predict, cost)
    if clusters is None:
        error = (y - fitted) / (1 - leverage).clip(LEAST_LEFT)
    else:
        error, trace = _leave_groups_out(sample, model, y - fitted, clusters)
        usual = (w * error) @ (w * error) * model.determined.sum()
        # However alike its rows are, a cluster is worth one of them.
        most = (jnp.zeros_like(w).at[clusters].add(w) ** 2).sum() / (w @ w)
        design_effect = divide(trace, usual).clip(1, most.clip(1))

    # Applied to the atoms, these give the part of each term that no other could supply.
    pull = divide(model.coefficients, (model.root**2).sum(0))
    directions = model.solve(membership(model.atoms.owner, len(terms), y) * pull[None])
    directions = divide(directions, abs(directions).max(1, keepdims=True))

    def spread(rows: Sample, e: Array, variance: Array, *cluster: Array) -> tuple[Array, ...]:
        own, w = directions @ centred(rows, model), rows.weights
        grouped = by_group(own * (w * e)[None], *cluster) if cluster else own[:0, :0]
        return jnp.stack([w, (w * e) ** 2, w**2 * variance]) @ own.T**2, own**4 @ w**2, grouped

    variance = _variance_function(config, whole, error, size)
    given = [rows for rows in (error, variance, clusters) if rows is not None]
    (usual, observed, modelled), fourth, grouped = sample.sum(spread, cost, *given)
    # Under even noise a sandwich varies by this much, so only what it has beyond that counts.
    by_chance = model.noise / size * jnp.sqrt(2 * fourth)
    sandwich = jnp.maximum(observed - by_chance, modelled * working.uneven[1])
    sandwich *= working.uneven[0] * config.sandwich
    if clusters is not None:
        sandwich = jnp.maximum(sandwich, (grouped**2).sum(0))
    # A term that varies within clusters is known as well as if the rows were independent.
    ratio = divide(size * sandwich, model.noise * usual).clip(size / rows_worth)
    # An empty model says nothing of how its terms' rows depend on each other.
    size = jnp.where((terms >= 0).any(), rows_worth / design_effect, size)
    return Validation(ratio, size), Predictions(fitted, y - error)
