"""A fitted decomposition, as a function that can be evaluated anywhere."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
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

    def with_straight_ends(self, main: np.ndarray) -> "Expansion":
        """The same within the data's range. Past it, only the lines of `main` entries go on.

        Large curves and products that cancel each other on the data would not cancel out there.
        This takes NumPy arrays.
        """
        basis, count = self.basis, self.basis.log_frequency.shape[1]
        wider = np.insert(basis.coefficients, [-2, -2], 0, axis=2)
        level = wider.copy()
        level[..., -2:] = 0
        # A skewed input's line is a sum of its first two functions.
        basis = replace(
            basis,
            coefficients=np.concatenate([level, wider[:, 1:3]], 1),
            log_frequency=np.concatenate([basis.log_frequency, basis.log_frequency[:, 1:3]], 1),
        )
        smoothest = basis.log_frequency[self.inputs, self.index] == 0
        line = main[:, None] & smoothest & np.isin(self.index, (1, 2))
        return replace(self, basis=basis, index=np.where(line, self.index + count - 1, self.index))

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
