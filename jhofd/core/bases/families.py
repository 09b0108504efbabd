"""Families of functions that either estimator can use, and their orthonormalisation on a sample."""

from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..arrays import full_precision, rounding
from ..blocks import LONGEST_SUM
from ..hogs import inverse_norm
from .splines import SmoothBasis, raw_moments, sketch, smooth_basis


class Basis(Protocol):
    """A family of functions of one input. Any hashable object with these two methods will do.

    The core centres the functions and orthonormalises them on the sample, in the order given.

    >>> @dataclass(frozen=True)
    ... class LineAndKink:
    ...     def adapt(self, x, weights):
    ...         return weights @ x
    ...     def functions(self, mean, x):
    ...         return jnp.stack([x - mean, jnp.abs(x - mean)])
    """

    def adapt(self, x: Array, weights: Array) -> Any:
        """Read parameters, any pytree, off the sample x (n,), whose weights (n,) sum to one."""

    def functions(self, parameters: Any, x: Array) -> Array:
        """Evaluate the L functions at x (m,), as (L, m)."""


@dataclass(frozen=True)
class _Sized:
    size: int

    def __post_init__(self) -> None:
        if not hasattr(self.size, "__index__") or self.size < 1:
            raise ValueError(f"size must be a whole number of at least 1, not {self.size!r}")


class Polynomial(_Sized):
    """Polynomials of degree 1 to `size`, by the three-term recurrence of the sample.

    >>> Polynomial(4)
    Polynomial(size=4)
    """

    def adapt(self, x: Array, weights: Array) -> tuple[Array, ...]:
        mean = weights @ x
        x = x - mean
        previous, current, terms = jnp.zeros_like(x), jnp.ones_like(x), []
        for _ in range(self.size):
            raised = x * current
            shift, carry = weights @ (raised * current), weights @ (raised * previous)
            rest = raised - shift * current - carry * previous
            # Zero once the degree reaches the number of distinct values.
            scale = inverse_norm(weights @ rest**2, rounding(x) ** 0.5 * (weights @ raised**2))
            previous, current = current, rest * scale
            terms.append(jnp.stack([shift, carry, scale]))
        return mean, jnp.stack(terms)

    def functions(self, parameters: tuple[Array, ...], x: Array) -> Array:
        mean, terms = parameters
        values = [jnp.zeros_like(x), jnp.ones_like(x)]
        for shift, carry, scale in terms:
            values.append(((x - mean - shift) * values[-1] - carry * values[-2]) * scale)
        return jnp.stack(values[2:])


class Fourier(_Sized):
    """`size` waves, sine then cosine at each frequency, whose period is the sample's range.

    >>> Fourier(6)
    Fourier(size=6)
    """

    def adapt(self, x: Array, weights: Array) -> tuple[Array, Array]:
        low, high = _range(x, weights)
        return low, jnp.where(high > low, high - low, 1)

    def functions(self, parameters: tuple[Array, Array], x: Array) -> Array:
        low, period = parameters
        k = jnp.arange(self.size, dtype=x.dtype)[:, None]
        return jnp.sin(2 * jnp.pi * (k // 2 + 1) * ((x - low) / period)[None] + k % 2 * jnp.pi / 2)


class Splines(_Sized):
    """`size` cubic splines in order of roughness, the first being a straight line.

    >>> Splines(8)
    Splines(size=8)
    """

    @property
    def count(self) -> int:
        """The B-splines that they are made from."""
        return max(self.size + 1, 5)

    def adapt(self, x: Array, weights: Array) -> SmoothBasis:
        count = self.count
        ordered = sketch(jnp.sort(x.clip(*_range(x, weights))))
        numeric = jnp.array(False)
        found = raw_moments(
            x, weights, ordered, numeric, splines=count, size=count, block=LONGEST_SUM
        )
        return smooth_basis(*found, numeric)

    def functions(self, parameters: SmoothBasis, x: Array) -> Array:
        return parameters(x, self.size + 1)[1:]


def count_functions(family: Basis) -> int:
    """How many functions a family has."""
    x = jax.ShapeDtypeStruct((2,), jax.dtypes.canonicalize_dtype(float))
    return jax.eval_shape(lambda x: family.functions(family.adapt(x, x), x), x).shape[0]


def _range(x: Array, weights: Array) -> tuple[Array, Array]:
    return x.min(where=weights > 0, initial=jnp.inf), x.max(where=weights > 0, initial=-jnp.inf)


@full_precision
def orthonormalise(family: Basis, x: Array, weights: Array) -> SmoothBasis:
    """Gram-Schmidt on a family's functions, under the weights of the sample x.

    A function that the earlier ones span becomes zero, and a function's rank is its frequency.
    """
    parameters = family.adapt(x, weights)
    values = family.functions(parameters, x)
    mean = values @ weights
    centred = values - mean[:, None]
    covariance = (centred * weights[None]) @ centred.T
    square = covariance.diagonal() + rounding(x) * mean**2

    def add(k: Array, done: Array) -> Array:
        rest = (jnp.arange(len(mean)) == k).astype(x.dtype) - (done @ covariance[k]) @ done
        return done.at[k].set(rest * inverse_norm(rest @ covariance @ rest, square[k]))

    rotation = lax.fori_loop(0, len(mean), add, jnp.zeros_like(covariance))
    coefficients = jnp.pad(rotation, ((1, 0), (1, 2))).at[:, 0].set(jnp.append(1, -rotation @ mean))
    rank = jnp.arange(len(coefficients), dtype=x.dtype).clip(1)
    log_frequency = jnp.where(coefficients.any(1), jnp.log(rank), jnp.inf)
    return SmoothBasis(
        x[:0],
        jnp.array(False),
        coefficients,
        log_frequency,
        jnp.zeros((), x.dtype),
        family,
        parameters,
    )
