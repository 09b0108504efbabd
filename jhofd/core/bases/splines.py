"""Each input's functions, ordered from smooth to rough: cubic splines, or category indicators."""

from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import Leaf, divide, pytree, rounding, static
from ..blocks import sum_rows
from ..factors import relative_eigen

Sorted = TypeVar("Sorted", Array, np.ndarray)

SKETCH_SIZE = 257
# Past the data, the functions up to this frequency go on straight for this share of the range.
# The rougher ones stay level, since their slope at the end follows the last rows.
TREND_FREQUENCY, OVERHANG = 9.0, 0.25
# Fewer rows than this span less of the input's law, so that their overhang is longer.
FEW_ROWS = 64
# In half waves over the range: what counts as frequency 1, the frequency of a straight line.
LINE_FREQUENCY = 0.7
PARABOLA_FREQUENCY = 1.5
# An input is skewed if its middle knot lies this share of the way from the middle to one end.
SKEWED = 0.45
# Past this kurtosis a parabola would rest on the outermost rows.
MOST_KURTOSIS = 4.5


@pytree
class SmoothBasis:
    """The constant, then centred functions of one input that are orthonormal on the sample."""

    knots: Array
    """(splines + 4,), with three knots beyond each end of the data."""
    categorical: Array
    """Whether the input holds category codes 0, 1, ... Any other code is an average label."""
    coefficients: Leaf
    """(size, size + 2): each function in terms of the raw ones."""
    log_frequency: Leaf
    """(size,): 0 for the smoothest; infinite where the sample supports no such function."""
    overhang: Leaf
    """How far past the data a function goes on straight, as a share of their range."""
    family: Any = static(default=None)
    """A `Basis` whose functions, after the constant, are the raw ones in place of the splines."""
    parameters: Any = None
    """What that family read off the sample."""

    def raw(self, x: Array) -> Array:
        """The raw functions at x, (size + 2, n)."""
        size = self.coefficients.shape[1] - 2
        if self.family is None:
            numeric = _splines(self.knots, x, size, self.overhang)
        else:
            own = self.family.functions(self.parameters, x)
            numeric = jnp.pad(own, ((1, size + 1 - len(own)), (0, 0))).at[0].set(1)
        return jnp.where(self.categorical, _indicators(x, size + 2), numeric)

    def __call__(self, x: Array, count: int | None = None) -> Array:
        """The first `count` functions at x, (count, n)."""
        values = self.coefficients[:count] @ self.raw(x)
        return jnp.where(np.arange(len(values))[:, None] == 0, 1, values)


def sketch(ordered: Sorted) -> Sorted:
    """Evenly spaced order statistics of sorted columns (..., n): all that the knots depend on.

    Missing values, which sort last, are passed over.
    """
    xp = ordered.__array_namespace__()
    last = (ordered == ordered).sum(-1, keepdims=True) - 1
    steps = np.linspace(0, 1, SKETCH_SIZE, dtype=ordered.dtype).reshape(*[1] * (last.ndim - 1), -1)
    # A place halfway between two rows takes their mean, so that negating x only mirrors the sketch.
    places = (xp.ceil(steps * last - 0.5), xp.floor(steps * last + 0.5))
    low, high = (
        xp.take_along_axis(ordered, at.astype(int).clip(0, last), axis=-1) for at in places
    )
    return low / 2 + high / 2


def _interpolate(count: int, position: Array, value: Array) -> Array:
    """Read the rising curve (position, value) at `count` evenly spaced positions."""
    target = jnp.linspace(0, 1, count, dtype=value.dtype)[:, None] * position[-1]
    passed = divide(target - position[None, :-1], jnp.diff(position)[None]).clip(0, 1)
    # Summed outwards from zero, the centre, so that a far outlier costs the bulk no digits.
    low, high = value[None, :-1], value[None, 1:]
    reached = low + passed * (high - low)
    return (reached - jnp.clip(0, low, high)).sum(1) + jnp.clip(0, value[0], value[-1])


def _knots(order_statistics: Array, splines: int) -> Array:
    """Knots halfway between quantiles and even spacing, with long tails on a log scale."""
    centre = order_statistics[len(order_statistics) // 2]
    values = order_statistics - centre
    # Ranks of the distinct values, so that a point mass takes one knot.
    rises = jnp.diff(values, prepend=values[0]) > 0
    rank = jnp.tri(len(values), dtype=values.dtype) @ rises.astype(values.dtype)
    quantiles = _interpolate(65, rank, values)
    middle, spread = quantiles[32], quantiles[48] - quantiles[16]
    spread = jnp.where(spread > 0, spread, 1)
    tamed = jnp.arcsinh((quantiles - middle) / spread)
    even = divide(tamed - tamed[0], tamed[-1] - tamed[0])
    position = even + jnp.linspace(0, 1, 65, dtype=values.dtype)
    inner = centre + middle + spread * jnp.sinh(_interpolate(splines - 2, position, tamed))
    inner = jnp.concatenate([order_statistics[:1], inner[1:-1], order_statistics[-1:]])
    beyond = jnp.arange(1, 4, dtype=values.dtype)
    below = inner[0] - beyond[::-1] * (inner[1] - inner[0])
    return jnp.concatenate([below, inner, inner[-1] + beyond * (inner[-1] - inner[-2])])


def _indicators(x: Array, size: int) -> Array:
    return (x[None] == jnp.arange(size, dtype=x.dtype)[:, None]).astype(x.dtype)


def _splines(knots: Array, x: Array, size: int, overhang: Array | float = 0) -> Array:
    """B-splines, whether x is missing if there is room, and the distances outside the data."""
    low, high, missing = knots[3], knots[-4], jnp.isnan(x)
    x = jnp.where(missing, low, x)
    inside, t = x.clip(low, high)[None], knots[:, None]
    values = ((t[:-1] <= inside) & (inside < t[1:]) & ~missing[None]).astype(x.dtype)
    for degree in (1, 2, 3):
        rising = (inside - t[: -degree - 1]) * divide(1.0, t[degree:-1] - t[: -degree - 1])
        falling = (t[degree + 1 :] - inside) * divide(1.0, t[degree + 1 :] - t[1:-degree])
        values = rising * values[:-1] + falling * values[1:]
    if size > len(values):
        spare = ((0, size - len(values) - 1), (0, 0))
        values = jnp.concatenate([values, jnp.pad(missing[None].astype(x.dtype), spare)])
    farthest = overhang * (high - low)
    outside = jnp.stack([(x - low).clip(-farthest, 0), (x - high).clip(0, farthest)])
    return jnp.concatenate([values, outside])


def _slopes(knots: Array, size: int) -> tuple[Array, Array]:
    """The map from B-spline coefficients to the slopes between them, and their spacing."""
    spacing = (knots[4:-1] - knots[1:-4]) / 3
    differences = np.diff(np.eye(len(spacing) + 1, size), axis=0).astype(knots.dtype)
    return divide(1.0, spacing)[:, None] * differences, spacing


def _with_second_shape(knots: Array, covariance: Array, roughness: Array) -> Array:
    """Make one more shape than the line a function of the basis, exactly.

    With light tails it is the parabola, which the pure interaction of correlated inputs needs.
    For a skewed input it is the log that makes the range symmetric, and it comes before the line.
    """
    a, b, c = (jnp.pad(knots[k : k - 4], (0, len(covariance) + 4 - len(knots))) for k in (1, 2, 3))
    low, high, middle = (
        knots[3],
        knots[-4],
        (knots[len(knots) // 2] + knots[~(len(knots) // 2)]) / 2,
    )
    # Marsden's identity gives the coefficients of x and of its square.
    line, square = (a + b + c) / 3, (a * b + a * c + b * c) / 3
    skewed = abs(high + low - 2 * middle) > SKEWED * (high - low)
    bend = divide(high + low - 2 * middle, (high - middle) * (middle - low))
    nearest = jnp.minimum(1 + bend * (low - middle), 1 + bend * (high - middle))
    log = jnp.log((1 + bend * (line - middle)).clip(nearest / 2).clip(rounding(line)))

    first, second = jnp.where(skewed, log, line), jnp.where(skewed, line, square)
    variance = first @ covariance @ first
    second -= divide(first @ covariance @ second, variance) * first
    left = second @ covariance @ second
    light = (left < (MOST_KURTOSIS - 1) * variance**2) & (
        left > rounding(left) ** 0.5 * variance**2
    )
    shape = jnp.where(skewed, log, square)
    pull, along = roughness @ shape, covariance @ second
    freed = roughness - divide(jnp.outer(pull, pull), shape @ pull)
    # Half the roughness of frequency 1 orders the line after the log, and costs it no prior.
    own = jnp.where(skewed, 0.5, (PARABOLA_FREQUENCY / LINE_FREQUENCY) ** 4)
    freed += own * divide(jnp.outer(along, along), left)
    distinct = left > rounding(left) ** 0.5 * (line @ covariance @ line)
    return jnp.where(jnp.where(skewed, distinct, light), freed, roughness)


def raw_moments(
    x: Array,
    weights: Array,
    order_statistics: Array,
    categorical: Array,
    *,
    splines: int,
    size: int,
    block: int,
) -> tuple[Array, Array, Array]:
    """All that a basis needs of the rows: knots, the raw functions' Gram matrix, and the overhang.

    `x` and `weights` are (n,), and the weights sum to one. `size` is the number of splines or of
    categories, whichever is larger; a missing value needs one more than the splines.
    Rows are read `block` at a time.
    """
    knots = _knots(order_statistics, splines)

    def moments(rows: tuple[Array, Array]) -> Array:
        x, w = rows
        values = jnp.where(categorical, _indicators(x, size), _splines(knots, x, size)[:size])
        values *= jnp.sqrt(w)[None]
        return values @ values.T

    overhang = OVERHANG * jnp.sqrt(FEW_ROWS * (weights @ weights)).clip(1)
    return knots, sum_rows(moments, (x, weights), block), overhang


def smooth_basis(
    knots: Array, gram: Array, overhang: Array, categorical: Array, shapes: bool = False
) -> SmoothBasis:
    """Rotate the raw functions to be orthonormal on the sample and ordered by roughness.

    With `shapes`, a parabola or a log is among the functions.
    """
    splines, size, dtype = len(knots) - 4, len(gram), gram.dtype
    mean = gram.sum(1)  # the raw functions sum to one
    covariance = gram - jnp.outer(mean, mean)

    # Roughness counts changes of slope per knot, so it is free of units and spares a line.
    slopes, spacing = _slopes(knots, size)
    bends = (
        jnp.diff(slopes, axis=0)
        * divide(2.0, divide(1.0, spacing[1:]) + divide(1.0, spacing[:-1]))[:, None]
    )
    intervals = splines - 3
    roughness = bends.T @ bends * ((intervals / np.pi / LINE_FREQUENCY) ** 4 / intervals)
    identity = jnp.eye(size, dtype=dtype)
    if shapes:
        present = jnp.where(np.arange(size) < splines, mean, 0)
        observed = gram * (np.arange(size) < splines)[None] - divide(
            jnp.outer(present, present), present.sum()
        )
        roughness = _with_second_shape(knots, divide(observed, present.sum()), roughness)
    roughness += identity * (jnp.arange(size) > splines)[None]
    if size > splines:
        gaps = mean[splines]
        # The step from the mean to "missing" is half as rough as the first bend, so it is second.
        step = identity[splines] - divide(mean.at[splines].set(0), 1 - gaps)
        roughness += jnp.where(
            gaps > 0, gaps * (1 - gaps) / 2 * jnp.outer(step, step), jnp.diag(identity[splines])
        )
    balance = jnp.where(categorical, 1e-2, 16 / splines**3).astype(dtype)
    penalty = jnp.where(categorical, identity, roughness) * balance

    # Eigenvalues of covariance against covariance + penalty are 1 / (1 + balance * roughness).
    metric = gram + penalty
    share, functions = relative_eigen(
        covariance, metric + 1e-6 * jnp.diag(metric.diagonal() + 1e-6)
    )
    share, functions = share[:0:-1], functions[:0:-1]
    supported = (share > 2e-5) & (knots[-4] > knots[3])
    functions = jnp.where(supported[:, None], functions, 0)
    functions = (functions - (functions @ mean)[:, None]) * jnp.sqrt(divide(1.0, share))[:, None]

    rough = divide(1 - share, share * balance)
    rough = jnp.where(categorical, divide(rough, rough[0]), rough).clip(1).at[0].set(1)
    log_frequency = jnp.where(supported, jnp.log(rough) / 4, jnp.inf)
    functions = jnp.concatenate([jnp.ones((1, size), dtype), functions])
    log_frequency = jnp.pad(log_frequency, (1, 0))
    trend = (log_frequency < np.log(TREND_FREQUENCY)) & ~categorical
    end_slopes = jnp.where(trend[:, None], functions @ slopes[np.array([0, -1])].T, 0)
    coefficients = jnp.concatenate([functions, end_slopes], 1)
    return SmoothBasis(knots, categorical, coefficients, log_frequency, overhang)
