"""The published algorithm as a study's method, with a reference and a bootstrap."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.arrays import divide
from ..core.bases.families import Basis, orthonormalise
from ..core.blocks import map_items
from ..core.indices import Indices
from ..core.published import GreedyFit, greedy_hofd
from .source import Source, fingerprint
from .trials import Fitted, Resampling, in_slots

PROBED_ROWS, PROBED_INPUTS = 1024, 16


@dataclass(frozen=True)
class Published:
    """The algorithm as published. Its argument is the shrinkage at each step."""

    basis: Basis
    steps: int
    stop: str | None
    split: int | None

    def elements(self, n: int, p: int) -> int:
        """About how many array elements one fit holds."""
        size = getattr(self.basis, "size", 8) + 1
        return n * (2 * p * size**2 + 3 * self.steps) + 4 * p**2 * size**3

    def with_room(self, needed: np.ndarray) -> "Published":
        """It has a slot for every step, and so never needs more."""
        return self

    def identity(self, source: Source, rates: np.ndarray) -> dict[str, Any]:
        """What a checkpoint knows the method by. A basis is known by its values on a sample."""
        columns = source.first_inputs()[:PROBED_ROWS, :PROBED_INPUTS].T
        values = np.asarray(jax.jit(jax.vmap(partial(_values, self.basis)))(columns), float)
        return {
            "method": "published",
            # Squared, since a function's sign changes no fit, and can change with the device.
            "basis": fingerprint((values**2).sum(0).T),
            "steps": self.steps,
            "shrinkage": np.round(rates, 6).tolist(),
            "stop": self.stop,
            "split": self.split,
        }

    def __call__(
        self, X: Array, y: Array, reference: Array | None, rates: Array, bootstrap: Resampling
    ) -> Fitted:
        split = self.split
        if reference is not None:
            # The algorithm's own split: the reference builds the dictionary, the rows are boosted.
            split = len(reference)
            X, y = jnp.concatenate([reference, X]), jnp.pad(y, (split, 0), "edge")
        boosted = slice(split, None)
        measured = boosted if reference is None else slice(split)
        run = partial(greedy_hofd, basis=self.basis, steps=self.steps, shrinkage=rates, split=split)

        def analyse(weights: Array) -> tuple[GreedyFit, Indices, Array]:
            fit = run(X, y, weights=weights)
            # A replicate stands for as many rows as the sample, whatever its weights.
            fit = replace(fit, rows=jnp.full_like(fit.rows, len(y[boosted])))
            fit = fit.at_best(self.stop) if self.stop else fit
            shares = fit.indices(X[measured], weights[measured])
            path = jnp.concatenate([fit.variance[None], fit.path.variance])
            unexplained = divide(path[fit.stop], fit.variance)
            if reference is not None:
                # Var(Y) is the fit's variance on the reference, plus the residual's on the rows.
                total = shares.S.sum() + unexplained
                shares = Indices(divide(shares.S, total), divide(shares.structural, total))
            return fit, shares, 1 - unexplained

        fit, shares, r2 = analyse(jnp.ones_like(y))

        def resample(number: Array) -> Array:
            key = jax.random.fold_in(bootstrap.key, number)
            other, drawn, _ = analyse(jax.random.exponential(key, y.shape, y.dtype))
            return in_slots(fit.terms, other.terms, drawn.S)

        count, at_once, _ = bootstrap
        numbers = jnp.arange(count + -count % at_once)
        draws = map_items(resample, numbers, at_once)[:count] if count else None
        indices = fit.terms, shares.S, shares.structural
        return Fitted(*indices, draws, r2, jnp.zeros(0, int), fit.predict, fit.components)


def _values(basis: Basis, x: Array) -> Array:
    return orthonormalise(basis, x, jnp.full_like(x, 1 / len(x)))(x)
