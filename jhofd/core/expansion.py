"""A fitted decomposition, as a function that can be evaluated anywhere."""

import jax.numpy as jnp
from jax import Array

from .arrays import Leaf, full_precision, membership, pytree
from .bases.splines import SmoothBasis
from .dictionary.sample import Sample


@pytree
class Expansion:
    """Components as sums of atoms. Entry k adds coefficients[k] times its atom to term owner[k]."""

    basis: SmoothBasis
    """Of the inputs in use, on a leading axis."""
    inputs: Leaf
    """(entries, order): places on that axis."""
    index: Leaf
    """(entries, order): which function of each."""
    owner: Leaf
    """(entries,); or None if the coefficients are (terms, entries) and so sum every atom."""
    coefficients: Leaf
    """(entries,), or (draws, entries) for a bootstrap."""
    offsets: Leaf
    """(terms,), or (draws, terms): what centres each component."""

    def _atoms(self, X: Array) -> Array:
        sample = Sample.of(self.basis, X, jnp.zeros(X.shape[1], X.dtype), budget=0)
        return sample.products(self.inputs, self.index, sample.count)

    @full_precision
    def components(self, X: Array) -> Array:
        """Every component (terms, m) at encoded inputs X (inputs, m)."""
        return self._sums() @ self._atoms(X) - self.offsets[:, None]

    @full_precision
    def total(self, X: Array) -> Array:
        """The components' sum, (m,)."""
        return self._sums().sum(0) @ self._atoms(X) - self.offsets.sum()

    def _sums(self) -> Array:
        if self.owner is None:
            return self.coefficients
        return membership(self.owner, len(self.offsets), self.offsets) * self.coefficients[None]

    @full_precision
    def draws(self, X: Array, term: Array) -> Array:
        """A bootstrap's draws (draws, m) of one component."""
        own = jnp.where(self.owner[None] == term, self.coefficients, 0)
        return own @ self._atoms(X) - self.offsets[:, term, None]
