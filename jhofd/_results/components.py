"""Evaluates fitted components at new rows, in a few fixed shapes so that programs are reused."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from .._runtime.programs import Program
from ..core.arrays import take
from ..core.expansion import Expansion
from .intervals import DEFAULT_RULE, Interval, interval

Term = tuple[int, ...]

BLOCK_ROWS = (256, 4096)
# Standardised inputs are held within this, which float32 can hold; the functions are level there.
FAR = 1e30
# Components cancel each other if their variances sum to so many times the output's.
CANCELLING = 10

_components = Program(Expansion.components)
_draws = Program(Expansion.draws)


def _extended(array: np.ndarray, axis: int, lowest: int, fill: int = 0) -> np.ndarray:
    size = array.shape[axis]
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, max(lowest, 1 << (size - 1).bit_length()) - size)
    return np.pad(array, widths, constant_values=fill)


@dataclass(frozen=True)
class Surrogate:
    """The components of some terms, in the output's units."""

    terms: list[Term]
    columns: np.ndarray
    """The user's columns that the terms hold, in the order of the expansion's bases."""
    expansion: Expansion
    scale: float
    """The expansion is in standard deviations of the output."""

    @cached_property
    def _padded(self) -> Expansion:
        e = self.expansion
        return Expansion(
            basis=take(e.basis, _extended(np.arange(len(self.columns)), 0, 8)),
            inputs=_extended(e.inputs, 0, 256),
            index=_extended(e.index, 0, 256),
            owner=_extended(e.owner, 0, 256, fill=-1),
            coefficients=_extended(e.coefficients, -1, 256),
            offsets=_extended(e.offsets, -1, 16),
        )

    def __getstate__(self) -> dict:
        return {key: value for key, value in vars(self).items() if key != "_padded"}

    def _evaluate(
        self, function: Callable, X: np.ndarray, keep: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        dtype, m = self.expansion.coefficients.dtype, X.shape[1]
        size = BLOCK_ROWS[m > 8 * BLOCK_ROWS[0]]
        X = _extended(X.clip(-FAR, FAR).astype(dtype), 0, 8)
        X = np.pad(X, ((0, 0), (0, -m % size if m else size)))
        with jax.enable_x64(dtype == np.float64):
            expansion = jax.device_put(self._padded)
            blocks = [
                keep(np.asarray(function(expansion, x))) for x in np.split(X, X.shape[1] // size, 1)
            ]
        return self.scale * np.concatenate(blocks, -1, dtype=float)[..., :m]

    def components(self, X: np.ndarray) -> np.ndarray:
        """(terms, m), at standardised rows X (columns, m), in which NaN is a value."""
        if not self.terms:
            return np.zeros((0, X.shape[1]))
        return self._evaluate(_components, X, lambda block: block[: len(self.terms)])

    def total(self, X: np.ndarray) -> np.ndarray:
        """The components' sum, (m,)."""
        if not self.terms:
            return np.zeros(X.shape[1])
        return self._evaluate(_components, X, lambda block: block.sum(0, dtype=float))

    def draws(self, X: np.ndarray, term: Term) -> np.ndarray:
        """A bootstrap's draws (draws, m) of one component."""
        slot = np.int32(self.terms.index(term))
        return self._evaluate(lambda expansion, x: _draws(expansion, x, slot), X, np.asarray)

    def totals(self, X: np.ndarray) -> np.ndarray:
        """A bootstrap's draws (draws, m) of the components' sum."""
        every = self.expansion
        if not self.terms:
            return np.zeros((len(every.offsets), X.shape[1]))
        joined = replace(every, owner=0 * every.owner, offsets=every.offsets.sum(1, keepdims=True))
        return replace(self, expansion=joined).draws(X, self.terms[0])

    def some(self, draws: int | slice | np.ndarray) -> "Surrogate":
        """One of a bootstrap's draws, or some."""
        every = self.expansion
        kept = replace(every, coefficients=every.coefficients[draws], offsets=every.offsets[draws])
        return replace(self, expansion=kept)


@dataclass(frozen=True)
class Bootstrap:
    """The replicates that succeeded, on the first axis, over the candidate terms."""

    surrogate: Surrogate
    S: np.ndarray
    selected: np.ndarray
    variance: np.ndarray
    """The output's, over the square of the surrogate's scale."""
    numbers: np.ndarray
    failed: int
    seed: int = 0
    rule: str = DEFAULT_RULE
    """How draws become an interval."""
    intercepts: np.ndarray | None = None
    """Each replicate's, in the output's units."""

    def interval(self, estimate: np.ndarray, draws: np.ndarray, level: float) -> Interval:
        """The low and high ends for some estimates, from their draws on a first axis."""
        return interval(estimate, draws, level, self.rule)

    def replicate(self, k: int) -> Surrogate:
        """The function that the k-th replicate fitted."""
        return self.surrogate.some(k)
