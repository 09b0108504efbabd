"""Sets the kernel and the transform of y by their marginal likelihood, under weak priors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from ..arrays import Leaf, pytree, take
from .kernel import Factors, gram
from .transforms import LEAST_POWER, box_cox


class Prior(NamedTuple):
    """A setting is its centre, plus a deviation that the inputs share, plus the input's own."""

    centre: float
    shared: float
    own: float = 0.0


# The power to which an input of one sign is raised; 0 is its logarithm. Any input may bend too.
INPUT_POWER, BEND = Prior(0.5, 0.7, 0.3), 0.2
LOG_LENGTH = Prior(1.0, 1.0, 0.5)
LOGIT_WEIGHT = Prior(0.0, 2.0, 3.0)
LOG_SMOOTHNESS = Prior(2.0, 2.0, 1.5)
ROOT_POWER = Prior(0.7, 0.5)
LOG_NUGGET = Prior(-10.0, 6.0)
# An input of little weight tends to act smoothly: its log length grows by this for each deviation.
LENGTH_FOR_WEIGHT = 0.3
# The deviations follow Student's law with so many degrees of freedom.
FREEDOM = 4
SHARED, OWN = 6, 4
# Within these, float64 can factor the kernel, and take c - r without cancelling.
LEAST_NUGGET, LOG_SMOOTHNESS_LIMIT = 1e-12, 7.0

# The search ends after so many steps in a row that each gain less log evidence than this.
PATIENCE, SMALL_GAIN = 4, 0.01
MEMORY, SUFFICIENT_DECREASE, BACKTRACK, SHORTEST_STEP = 20, 1e-4, 3, 1e-3


@pytree
class Runs:
    """A table, padded to a shape that many tables share."""

    coordinates: Leaf
    """(inputs, n), of which the first `count` are in use."""
    count: Leaf
    categorical: Leaf
    log_spread: Leaf
    """(inputs,): the standard deviation of an input's logarithm; zero if it has none."""
    log_y: Leaf
    """(n,), with mean zero, so that no power has a Jacobian."""
    used: Leaf
    """(n,): one for a run and zero for padding."""


@pytree
class Posterior:
    """The process given some runs, on the transformed scale of y."""

    deviations: Leaf
    """The settings' deviations from their priors' centres: SHARED, then OWN for each input."""
    loss: Leaf
    """Minus the log of the evidence times the prior."""
    factors: Factors
    power: Leaf
    nugget: Leaf
    """The noise's variance over the process's."""
    mean: Leaf
    variance: Leaf
    coefficients: Leaf
    left_out: Leaf
    """(n,): each run's residual when the others predict it."""
    precision: Leaf
    """(n,): the process's variance over the variance that this residual should have."""


def _settings(deviations: Array, runs: Runs) -> tuple[Factors, Array, Array]:
    """The factors, the power of y and the nugget."""
    shared, own = deviations[:SHARED], deviations[SHARED:].reshape(OWN, -1)

    def setting(prior: Prior, k: int) -> Array:
        return prior.centre + prior.shared * shared[k] + (prior.own * own[k] if prior.own else 0)

    freedom = jnp.hypot(BEND, INPUT_POWER.own * runs.log_spread)
    bend = runs.log_spread * setting(INPUT_POWER._replace(own=0), 0) + freedom * own[0]
    warped, share = box_cox(runs.coordinates, bend[:, None]), runs.used / runs.used.sum()
    variance = (warped - (warped @ share)[:, None]) ** 2 @ share
    unit = jnp.sqrt(jnp.where(runs.categorical | (variance <= 0), 1, variance))
    factors = Factors(
        weight=jax.nn.sigmoid(setting(LOGIT_WEIGHT, 1)),
        smoothness=jnp.exp(
            setting(LOG_SMOOTHNESS, 2).clip(-LOG_SMOOTHNESS_LIMIT, LOG_SMOOTHNESS_LIMIT)
        ),
        bend=bend,
        length=unit * jnp.exp(setting(LOG_LENGTH, 3) - LENGTH_FOR_WEIGHT * own[1]),
        categorical=runs.categorical.astype(bend.dtype),
    )
    power = LEAST_POWER + setting(ROOT_POWER, 4) ** 2
    return factors, power, LEAST_NUGGET + jnp.exp(setting(LOG_NUGGET, 5))


def condition(deviations: Array, runs: Runs) -> tuple[Posterior, Array]:
    """The posterior under these settings, and its loss's gradient in them."""
    used, T, n = runs.used, runs.coordinates, runs.used.sum()

    def pieces(deviations: Array) -> tuple[tuple, tuple]:
        factors, power, nugget = _settings(deviations, runs)
        z = box_cox(runs.log_y, power)
        mean = z @ used / n
        prior = (FREEDOM + 1) / 2 * jnp.log1p(deviations**2 / FREEDOM).sum()
        return (factors, (z - mean) * used, nugget, prior), (power, mean)

    (factors, z, nugget, prior), pull_back, (power, mean) = jax.vjp(
        pieces, deviations, has_aux=True
    )
    K = gram(factors, runs.count, T, T) * jnp.outer(used, used)
    lower = jnp.linalg.cholesky(K + jnp.diag(nugget * used + 1 - used))
    root = solve_triangular(lower, jnp.diag(used), lower=True)
    inverse, white = root.T @ root, root @ z
    coefficients, variance = white @ root, white @ white / n
    loss = n / 2 * jnp.log(variance) + jnp.log(lower.diagonal()).sum() + prior

    # The gradient is taken an input at a time, so that padding costs nothing.
    by_kernel = (inverse - jnp.outer(coefficients, coefficients) / variance) / 2
    by_log_kernel = by_kernel * K

    def differentiate(i: Array, found: Factors) -> Factors:
        factor, back = jax.vjp(lambda own: own.between(T[i], T[i]), take(factors, i))
        slopes = back(jnp.where(factor > 0, by_log_kernel / factor, 0))[0]
        return jax.tree.map(lambda every, own: every.at[i].set(own), found, slopes)

    by_factors = lax.fori_loop(0, runs.count, differentiate, jax.tree.map(jnp.zeros_like, factors))
    cotangents = by_factors, coefficients / variance, by_kernel.trace(), jnp.ones_like(prior)
    precision = inverse.diagonal() + 1 - used
    posterior = Posterior(
        deviations, loss, replace(factors, categorical=runs.categorical), power, nugget, mean,
        variance, coefficients, coefficients / precision, precision,
    )  # fmt: skip
    return posterior, pull_back(cotangents)[0]


class _Search(NamedTuple):
    best: Posterior
    slope: Array
    """How fast the loss falls along the direction."""
    direction: Array
    step: Array
    memory: Any
    stalled: Array
    taken: Array


def learn(start: Array, runs: Runs, evaluations: Array) -> Posterior:
    """The best posterior that L-BFGS finds from `start`; one evaluation leaves it as it is.

    The line search backtracks within the same loop, so the likelihood is compiled only once.
    """
    import optax

    directions = optax.scale_by_lbfgs(MEMORY)
    evaluate: Callable = jax.jit(condition)

    def advance(search: _Search) -> _Search:
        trial, gradient = evaluate(search.best.deviations - search.step * search.direction, runs)
        gain = search.best.loss - trial.loss

        def accept() -> _Search:
            direction, memory = directions.update(gradient, search.memory, trial.deviations)
            direction = jnp.where(direction @ gradient > 0, direction, gradient)
            step = jnp.minimum(1, 1 / abs(direction).max())
            stalled = jnp.where(gain < SMALL_GAIN, search.stalled + 1, 0)
            return _Search(trial, direction @ gradient, direction, step, memory, stalled, taken)

        def shorten() -> _Search:
            stalled = search.stalled + (search.step < SHORTEST_STEP).astype(taken.dtype)
            return search._replace(step=search.step / BACKTRACK, stalled=stalled, taken=taken)

        taken = search.taken + 1
        return lax.cond(gain >= SUFFICIENT_DECREASE * search.step * search.slope, accept, shorten)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, start, runs)[0])
    zero, count = blank.loss, jnp.zeros_like(evaluations)
    blank = replace(blank, deviations=start, loss=zero + jnp.inf)
    search = _Search(blank, zero, 0 * start, zero, directions.init(start), count, count)
    return lax.while_loop(
        lambda search: (search.taken < evaluations) & (search.stalled < PATIENCE), advance, search
    ).best
