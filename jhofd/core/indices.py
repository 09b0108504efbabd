"""The sensitivity indices of a set of components."""

from jax import Array

from .arrays import Leaf, divide, pytree


@pytree
class Indices:
    """S = Cov(f_u, f) / Var(Y) for each term u, and its part Var(f_u) / Var(Y)."""

    S: Leaf
    structural: Leaf

    @property
    def correlative(self) -> Array:
        """What the term shares with the other terms."""
        return self.S - self.structural


def indices(covariance: Array, output_variance: Array) -> Indices:
    """Indices from the (terms, terms) covariance of the components."""
    shares = divide(covariance, output_variance)
    return Indices(shares.sum(1), shares.diagonal())
