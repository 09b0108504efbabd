"""Outputs whose mean is a function of the expansion, by iteratively reweighted least squares.

Each round fits a working response, as in penalised quasi-likelihood (Breslow and Clayton, 1993).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...arrays import Leaf, pytree, static
from ...stages import stage
from .posterior import smallest_noise

# A Newton step from a rare mean overshoots, so a round moves no row further on the link's scale.
LONGEST_STEP = 2.0
FARTHEST_RESPONSE = 12.0
# A row whose class is certain keeps this much weight, so that a separating fit ends.
LEAST_PRECISION = 1e-4


@pytree
class Target:
    """What is to be explained."""

    y: Leaf
    """With mean zero and variance one, unless there is a link."""
    noise: Leaf
    """If y holds a surrogate's noise-free values, the variance that the output has beyond them."""
    least_noise: Leaf
    """Such values are fitted as if they had this much noise. Zero for an observed y."""
    link: str | None = static(default=None)
    """None; "logit"; "log" for a count; or "gamma", a log link with noise in proportion."""

    def mean(self, linear: Array) -> Array:
        """The output's mean, given the expansion's value."""
        return {
            None: lambda x: x,
            "logit": jax.nn.sigmoid,
        }.get(self.link, jnp.exp)(linear)


@pytree
class Working:
    """The least-squares problem of a round."""

    y: Leaf
    weights: Leaf
    noise_range: Leaf
    about: Leaf
    """The values at which the link was linearised."""
    uneven: Leaf
    """Whether the noise may be uneven at all, and whether it may follow any input."""
    rough: Leaf
    """Whether a logit is still linearised about a constant, which makes its curve look like f's."""


def _linearised(target: Target, weights: Array, about: Array, first: Leaf) -> Working:
    rough = jnp.asarray(first & (target.link == "logit"))
    least, most = (
        jnp.maximum(smallest_noise(weights), target.least_noise),
        jnp.array(jnp.inf, weights.dtype),
    )
    # A yes-or-no output's variance follows from its mean, and a surrogate's values have none.
    uneven = (target.least_noise == 0) & np.array([target.link != "logit", target.link is None])
    if target.link is None:
        return Working(target.y, weights, jnp.stack([least, most]), target.y, uneven, rough)
    mean, slope = jax.jvp(target.mean, (about,), (jnp.ones_like(about),))
    # A canonical link's slope is also the variance. A gamma's variance is the slope's square.
    unit = slope if target.link == "gamma" else 1
    score = (target.y - mean) / unit
    # A row that is badly predicted gets more weight and a nearer response, with the same pull.
    # Otherwise any term that could chase it would seem to gain without bound.
    precision = jnp.maximum(slope / unit, abs(score) / FARTHEST_RESPONSE)
    if target.link == "gamma":
        # These weights make the response log y itself, which has no long tail, at the same pull.
        precision = jnp.where(abs(score) > 1e-3, score / jnp.log1p(score.clip(-0.999)), 1)
    if target.link == "logit":
        precision = precision.clip(LEAST_PRECISION)
        least = most = 1 / (weights @ precision)
    total = weights @ precision
    y = about + score / precision
    return Working(y, weights * precision / total, jnp.stack([least, most]), about, uneven, rough)


@stage(effort=0)
def first_working(target: Target, weights: Array) -> tuple[Working, Array]:
    """The first round's problem, and the variance of its response."""
    mean = weights @ target.y
    y = jnp.where(weights > 0, target.y, mean)  # the log of a padding row must be finite
    about = jnp.log(
        {"log": (y + mean) / 2, "logit": 0 * y + mean / (1 - mean)}.get(target.link or "", y)
    )
    working = _linearised(target, weights, about, True)
    variance = working.weights @ (working.y - working.weights @ working.y) ** 2
    return working, variance.clip(*working.noise_range)


@stage(effort=0)
def next_working(
    target: Target, weights: Array, last: Working, fitted: Array, rounds: Array
) -> Working:
    """Linearise the link about the latest fit, unless there is none yet."""
    step = jnp.where(rounds == 0, 0, fitted - last.about)
    # A row that only grows surer of its own class cannot overshoot.
    surer = (target.link == "logit") & (jnp.sign(2 * target.y - 1) * last.about > LONGEST_STEP)
    step = jnp.where(surer & (step * last.about > 0), step, step.clip(-LONGEST_STEP, LONGEST_STEP))
    return _linearised(target, weights, last.about + step, rounds == 0)
