"""Outputs whose mean is a function of the expansion, by iteratively reweighted least squares.

Each round fits a working response, as in penalised quasi-likelihood (Breslow and Clayton, 1993).
"""

import jax
import jax.numpy as jnp
from jax import Array

from ...arrays import Leaf, pytree, static
from ...stages import stage
from .posterior import smallest_noise

# A Newton step from a rare mean overshoots, so a round moves no row further on the link's scale.
LONGEST_STEP = 2.0
# Past this a probability is 0 or 1 for every purpose, and a fit that separates the classes ends.
LARGEST_LOGIT = 9.0


@pytree
class Target:
    """What is to be explained."""

    y: Leaf
    """With mean zero and variance one, unless there is a link."""
    noise: Leaf
    """If y holds a surrogate's noise-free values, the variance that the output has beyond them."""
    least_noise: Leaf
    """y is fitted as if it had at least this much noise."""
    link: str | None = static(default=None)
    """"logit", "log" or None."""

    def mean(self, linear: Array) -> Array:
        """The output's mean, given the expansion's value."""
        return {None: lambda x: x, "logit": jax.nn.sigmoid, "log": jnp.exp}[self.link](linear)


@pytree
class Working:
    """The least-squares problem of a round."""

    y: Leaf
    weights: Leaf
    noise_range: Leaf
    about: Leaf
    """The values at which the link was linearised."""


def _linearised(target: Target, weights: Array, about: Array) -> Working:
    least, most = jnp.maximum(smallest_noise(weights), target.least_noise), jnp.inf
    if target.link is None:
        return Working(target.y, weights, jnp.stack([least, most]), target.y)
    if target.link == "logit":
        about = about.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
    mean, slope = jax.jvp(target.mean, (about,), (jnp.ones_like(about),))
    # Both links are canonical, so the slope is also the variance.
    precision = weights @ slope
    if target.link == "logit":
        least = most = 1 / precision
    y = about + (target.y - mean) / slope
    return Working(y, weights * slope / precision, jnp.stack([least, most]), about)


@stage()
def first_working(target: Target, weights: Array) -> tuple[Working, Array]:
    """The first round's problem, and the variance of its response."""
    y, mean = target.y, weights @ target.y
    about = jnp.log((y + mean) / 2 if target.link == "log" else 0 * y + mean / (1 - mean))
    working = _linearised(target, weights, about)
    variance = working.weights @ (working.y - working.weights @ working.y) ** 2
    return working, variance.clip(*working.noise_range)


@stage()
def next_working(
    target: Target, weights: Array, last: Working, fitted: Array, rounds: Array
) -> Working:
    """Linearise the link about the latest fit, unless there is none yet."""
    step = jnp.where(rounds == 0, 0, (fitted - last.about).clip(-LONGEST_STEP, LONGEST_STEP))
    return _linearised(target, weights, last.about + step)
