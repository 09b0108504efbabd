"""A Gaussian process whose kernel is a product over the inputs, and so holds every order.

    k(x, x') = prod_i (1 - w_i + w_i k_i),    k_i = (1 + r) exp(c_i - r) / (1 + c_i),
    r^2 = c_i^2 + (1 + c_i) d_i^2,

where d_i is the distance along input i, warped and in units of its length. The correlation k_i is a
mixture of Gaussians for every c_i: Matern's of order 3/2 at zero, and the Gaussian as c_i grows.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from ..arrays import Leaf, pytree, take
from .transforms import box_cox

# In standard deviations. Nothing is correlated with the runs so far out.
FARTHEST = 50.0


@pytree
class Axes:
    """Each input's coordinate: its standardised logarithm if it has one sign, or else itself."""

    slope: Leaf
    """slope x + offset is the input over its floor, under which the logarithm goes on straight."""
    offset: Leaf
    logged: Leaf
    centre: Leaf
    spread: Leaf

    def __call__(self, x: Leaf) -> Leaf:
        """The coordinates of encoded inputs x, (inputs, m), in NumPy or JAX."""
        xp, own = x.__array_namespace__(), take(self, (slice(None), None))
        v = own.slope * x + own.offset
        log = xp.where(v > 1, xp.log(xp.maximum(v, 1)), v - 1)
        return (xp.where(own.logged, log, x) - own.centre) / own.spread


@pytree
class Factors:
    """Each input's factor of the kernel, on a leading axis."""

    weight: Leaf
    smoothness: Leaf
    bend: Leaf
    length: Leaf
    categorical: Leaf
    """Whether different values are all one unit apart."""

    def between(self, left: Array, right: Array) -> Array:
        """One input's factor, (n, m), between coordinates (n,) and (m,)."""
        u, v = (box_cox(t.clip(-FARTHEST, FARTHEST), self.bend) for t in (left, right))
        apart = jnp.where(self.categorical, left[:, None] != right[None], u[:, None] - v[None])
        c = self.smoothness
        r = jnp.sqrt(c**2 + (1 + c) / self.length**2 * apart**2)
        return 1 - self.weight + self.weight / (1 + c) * (1 + r) * jnp.exp(c - r)


def gram(factors: Factors, count: Array | int, left: Array, right: Array) -> Array:
    """The kernel, (n, m), of the first `count` of the coordinates (inputs, n) and (inputs, m)."""

    def multiply(i: Array, product: Array) -> Array:
        return product * take(factors, i).between(left[i], right[i])

    return lax.fori_loop(0, count, multiply, jnp.ones((left.shape[1], right.shape[1]), left.dtype))


@pytree
class Kernel:
    """The functions k(centre, .), of which the posterior's mean and draws are weighted sums."""

    axes: Axes
    factors: Factors
    centres: Leaf
    """(inputs, n) coordinates."""

    def features(self, X: Array, count: Array | None = None) -> Array:
        """The functions, (n, m), at encoded rows X (inputs, m), of which `count` are in use."""
        return gram(self.factors, len(X) if count is None else count, self.centres, self.axes(X))


def posterior_root(anchors: int, covariance: Array, nugget: Array) -> Array:
    """(centres, anchors): times standard normal scores, a draw's deviation in the coefficients.

    The last centres are anchors, spread over the inputs' law. A draw is the posterior mean once
    values at the anchors, drawn from the posterior, are known as well.
    """
    lower = jnp.linalg.cholesky(
        covariance + nugget * jnp.eye(len(covariance), dtype=covariance.dtype)
    )
    last = jnp.eye(len(lower), anchors, anchors - len(lower), lower.dtype)
    return solve_triangular(lower, last, lower=True, trans=1)
