"""What the fits of both estimators can do, given their expansion."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .arrays import full_precision
from .blocks import LONGEST_SUM, map_rows, pad_rows
from .expansion import Expansion
from .indices import Indices, indices


class Fit:
    """A pytree with a slot for each term. `terms` holds -1 for an unused input or slot."""

    if TYPE_CHECKING:

        @property
        def expansion(self) -> Expansion: ...
        @property
        def intercept(self) -> Array: ...
        @property
        def variance(self) -> Array: ...

    def components(self, X: ArrayLike) -> Array:
        """The component in each slot at the rows of X (m, p), as (m, slots)."""
        return self._at(Expansion.components, X).T

    def predict(self, X: ArrayLike) -> Array:
        """The fitted function at the rows of X (m, p), as (m,)."""
        return self.intercept + self._at(Expansion.total, X)

    @full_precision
    def indices(self, X: ArrayLike, weights: ArrayLike | None = None) -> Indices:
        """Each slot's indices, with moments taken over the rows of X (m, p)."""
        parts = self.components(X)
        w = normalised(weights, parts[:, 0])
        parts = (parts - (w @ parts)[None]) * jnp.sqrt(w)[:, None]
        return indices(parts.T @ parts, self.variance)

    def encode(self, columns: Array) -> Array:
        """The inputs (p, m) in the units of the expansion's bases."""
        return columns

    def _at(self, function: Callable[[Expansion, Array], Array], X: ArrayLike) -> Array:
        columns, expansion = jnp.asarray(X, self.variance.dtype).T, self.expansion
        p = len(expansion.basis.coefficients)
        if columns.ndim != 2 or len(columns) != p:
            raise ValueError(f"X must be (m, {p}), not {columns.T.shape}")
        padded = pad_rows(self.encode(columns))
        values = map_rows(lambda block: function(expansion, block), padded, LONGEST_SUM)
        return values[..., : columns.shape[1]]


def normalised(weights: ArrayLike | None, like: Array) -> Array:
    """Weights that sum to one; equal ones by default."""
    w = jnp.ones_like(like) if weights is None else jnp.asarray(weights, like.dtype)
    return w / w.sum()


def check_shapes(X: ArrayLike, y: ArrayLike, **by_row: ArrayLike | None) -> tuple[Array, Array]:
    """X and y as arrays, if they and the options that have a value for each row fit together."""
    X, y = jnp.asarray(X, float), jnp.asarray(y, float)
    if X.ndim != 2 or not X.size or y.shape != X.shape[:1]:
        raise ValueError(f"X must be (n, p) and y (n,), with the same rows: {X.shape}, {y.shape}")
    for name, values in by_row.items():
        if values is not None and np.shape(values) != y.shape:
            raise ValueError(f"{name} must have one value for each of the {len(y)} rows")
    return X, y
