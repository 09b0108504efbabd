"""The surrogates that an emulator averages. Each reads standardised rows X, (its columns, m)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._runtime.programs import Program
from ...core.surrogates.chaos import Chaos
from ...core.surrogates.kernel import Kernel
from ..components import Bootstrap, Surrogate

# Programs are shared by rounding sizes up to these.
BLOCK_ROWS, FEATURES, INPUTS = 1024, 32, 16


def _features(functions: Kernel | Chaos, X: jax.Array, count: jax.Array) -> jax.Array:
    return functions.features(X, count)


features = Program(_features, vectorised=True)


def padded(array: np.ndarray, *multiples: int) -> np.ndarray:
    """With its last entries repeated, until each leading axis is a multiple of its number."""
    widths = [(0, -size % multiple) for size, multiple in zip(array.shape, multiples)]
    return np.pad(array, widths + [(0, 0)] * (array.ndim - len(widths)), "edge")


def evaluate(functions: Kernel | Chaos, X: np.ndarray, keep: Callable = np.asarray) -> np.ndarray:
    """A kernel's or a chaos's functions at X, as `keep` reduces each block of (functions, rows)."""
    count, m = X.shape
    whole = jax.tree.map(lambda leaf: padded(leaf, INPUTS), functions)
    if isinstance(functions, Kernel):
        size = functions.centres.shape[1]
        whole = replace(whole, centres=padded(whole.centres, INPUTS, FEATURES))
    else:
        size = len(functions.inputs)
        inputs, degrees = padded(whole.inputs, FEATURES), padded(whole.degrees, FEATURES)
        whole = replace(whole, inputs=inputs, degrees=degrees)
    block, found = np.zeros((count + -count % INPUTS, BLOCK_ROWS)), []
    with jax.enable_x64(True):
        whole = jax.device_put(whole)
        for start in range(0, m or 1, BLOCK_ROWS):
            rows = min(BLOCK_ROWS, m - start)
            block[:count, :rows] = X[:, start : start + rows]
            values = np.asarray(features(whole, block, np.int64(count)))
            found.append(keep(values[:size, :rows]).copy())
    return np.concatenate(found, -1)


def in_float64(function: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
    """A function of one row, which works in float64 for any caller, as its derivatives do."""

    @jax.custom_jvp
    def wide(x: jax.Array) -> jax.Array:
        with jax.enable_x64(True):
            return function(x.astype(float)).astype(x.dtype)

    wide.defjvp(lambda x, dx: (wide(*x), in_float64(jax.jacfwd(function))(*x) @ dx[0]))
    return wide


@dataclass(frozen=True)
class Linear:
    """A weighted sum of a kernel's or a chaos's functions. They cancel, so it needs float64."""

    columns: np.ndarray
    functions: Kernel | Chaos
    intercept: float
    coefficients: np.ndarray
    """(functions,), or (draws, functions)."""

    @property
    def name(self) -> str:
        return "product kernel" if isinstance(self.functions, Kernel) else "sparse polynomials"

    @property
    def work(self) -> int:
        """About how many operations one row takes."""
        across = len(self.columns) if isinstance(self.functions, Kernel) else 1
        return self.coefficients.shape[-1] * across

    @property
    def count(self) -> int:
        """Of the draws."""
        return len(self.coefficients)

    def some(self, draws: slice) -> "Linear":
        """Some of the draws."""
        return replace(self, coefficients=self.coefficients[draws])

    def values(self, X: np.ndarray) -> np.ndarray:
        """(m,), or (draws, m)."""
        return self.intercept + evaluate(self.functions, X, lambda block: self.coefficients @ block)

    def traced(self, X: jax.Array) -> jax.Array:
        """`values`, in JAX."""

        def at(x: jax.Array) -> jax.Array:
            functions = jax.tree.map(jnp.asarray, self.functions)
            return self.intercept + jnp.asarray(self.coefficients) @ functions.features(x[:, None])

        return jax.vmap(in_float64(at))(X.T)[:, 0]


@dataclass(frozen=True)
class Spline:
    """The default estimator's expansion, with its intercept."""

    surrogate: Surrogate
    intercept: Any
    """A number, or (draws,) if the surrogate is a bootstrap's."""
    name = "splines"

    @property
    def columns(self) -> np.ndarray:
        return self.surrogate.columns

    @property
    def work(self) -> int:
        """About how many operations one row takes."""
        return self.surrogate.expansion.inputs.size

    @staticmethod
    def drawn(bootstrap: Bootstrap, intercept: float) -> "Spline":
        """A bootstrap's functions. Older files lack their intercepts, and get the fit's."""
        own = bootstrap.intercepts
        return Spline(
            bootstrap.surrogate, np.full(len(bootstrap.S), intercept) if own is None else own
        )

    @property
    def count(self) -> int:
        """Of the draws."""
        return len(self.intercept)

    def some(self, draws: slice | np.ndarray) -> "Spline":
        """Some of the draws."""
        return Spline(self.surrogate.some(draws), self.intercept[draws])

    def values(self, X: np.ndarray) -> np.ndarray:
        """(m,), or (draws, m)."""
        if np.ndim(self.intercept):
            return self.intercept[:, None] + self.surrogate.totals(X)
        return self.intercept + self.surrogate.total(X).astype(float)

    def traced(self, X: jax.Array) -> jax.Array:
        """`values`, in JAX."""
        if not self.surrogate.terms:
            return jnp.full(X.shape[1], self.intercept, X.dtype)
        total = jax.tree.map(jnp.asarray, self.surrogate.expansion).components(X).sum(0)
        return self.intercept + self.surrogate.scale * total
