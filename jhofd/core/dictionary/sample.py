"""Weighted rows with their bases: where every inner product is taken."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from ..arrays import Leaf, pytree, static, take
from ..bases.splines import SmoothBasis
from ..blocks import map_rows, sum_rows
from .terms import Atoms

T = TypeVar("T")

# Evaluating a spline holds about this many temporaries for each value.
SPLINE_COST = 3


@pytree
class Moments:
    """Weighted moments of some atoms and of y."""

    mean: Array
    covariance: Array
    cross: Array
    """Covariances with y."""
    y_mean: Array
    y_variance: Array


@pytree
class Sample:
    """Rows are the last axis everywhere. Padding rows have weight zero."""

    basis: SmoothBasis
    X: Array
    """(p, n)."""
    weights: Array
    """(n,), summing to one."""
    stored: Leaf
    """(p, k, n): the first k functions of each input, as many as memory allows; k may be 0."""
    budget: int = static()
    held: Array | None = None
    """Which of the table's inputs these are, ascending, if not all."""

    @staticmethod
    def of(basis: SmoothBasis, X: Array, weights: Array, budget: int, store: int = 0) -> "Sample":
        """Make a sample that keeps `store` functions of each input evaluated."""
        sample = Sample(basis, X, weights, jnp.zeros((len(X), 0, X.shape[1]), X.dtype), budget)
        if not store:
            return sample
        stored = sample.map(lambda block: block.functions(store), sample.cost(len(X), store))
        return replace(sample, stored=stored)

    @property
    def count(self) -> int:
        """Functions for each input, the constant included."""
        return self.basis.log_frequency.shape[1]

    def for_terms(self, terms: Array) -> "Sample":
        """A sample for these terms' atoms alone, which evaluates no input that they do not use."""
        if len(terms) >= len(self.X) or self.stored.shape[1] == self.count:
            return self
        held = jnp.sort(terms[:, 0])  # every input of a term also has a main effect
        basis, X = take((self.basis, self.X), held)
        return replace(Sample.of(basis, X, self.weights, self.budget), held=held)

    def cost(self, inputs: int, count: int) -> int:
        """Elements held for each row while `count` functions of so many inputs are in use."""
        each = count if count <= self.stored.shape[1] else SPLINE_COST * self.count
        return min(inputs, len(self.X)) * each

    def sum(self, function: Callable[..., T], width: int, *rows: Array) -> T:
        """Sum function(block, *rows) over blocks, if it holds `width` elements for each row."""
        return self._in_blocks(sum_rows, function, width, rows)

    def map(self, function: Callable[..., T], width: int, *rows: Array) -> T:
        """Like `sum`, for a function with a result for each row."""
        return self._in_blocks(map_rows, function, width, rows)

    def _in_blocks(self, run: Callable, function: Callable, width: int, rows: tuple) -> Any:
        def on_block(block: tuple) -> Any:
            X, weights, stored, *others = block
            return function(replace(self, X=X, weights=weights, stored=stored), *others)

        return run(
            on_block, (self.X, self.weights, self.stored, *rows), max(64, self.budget // width)
        )

    def functions(self, count: int, inputs: Array | slice = slice(None)) -> Array:
        """The first `count` functions of some inputs, (inputs, count, n)."""
        if count <= self.stored.shape[1]:
            return self.stored[inputs, :count]
        return jax.vmap(lambda basis, x: basis(x, count))(take(self.basis, inputs), self.X[inputs])

    def table(self, inputs: Array, count: int) -> tuple[Array, Array]:
        """Functions of at least these inputs, and the place of each input among them."""
        if self.held is not None:
            inputs = jnp.searchsorted(self.held, inputs, method="compare_all")
        if count <= self.stored.shape[1]:
            return self.stored, inputs
        if len(self.X) <= inputs.size:
            return self.functions(count), inputs
        return self.functions(count, inputs.ravel()), jnp.arange(inputs.size).reshape(inputs.shape)

    def products(self, inputs: Array, index: Array, count: int) -> Array:
        """Products over the last axis of functions index[...] of inputs[...], as (..., n)."""
        table, places = self.table(inputs, count)
        flat = table.reshape(-1, table.shape[-1])
        rows = places * table.shape[1] + index
        values = flat.at[rows[..., 0]].get(mode="clip")
        for side in range(1, rows.shape[-1]):
            values *= flat.at[rows[..., side]].get(mode="clip")
        return values

    def design(self, atoms: Atoms) -> Array:
        """The atoms' values, (atoms, n)."""
        return self.products(atoms.inputs, atoms.index, self.count)

    def design_cost(self, atoms: Atoms) -> int:
        """Elements held for each row by `design` and one more array like it."""
        return 2 * len(atoms.owner) + self.cost(atoms.inputs.size, self.count)

    def moments(self, values: Callable[["Sample"], Array], width: int, y: Array) -> Moments:
        """Moments of y and of the functions that `values` evaluates on a block of rows."""

        def block(rows: Sample, y: Array) -> tuple[Array, ...]:
            root = jnp.sqrt(rows.weights)
            scaled, sides = values(rows) * root[None], jnp.stack([root, root * y])
            return scaled @ scaled.T, sides @ scaled.T, sides @ sides[1]

        gram, (mean, cross), (y_mean, square) = self.sum(block, width, y)
        covariance = gram - jnp.outer(mean, mean)
        return Moments(mean, covariance, cross - mean * y_mean, y_mean, square - y_mean**2)

    def weighted(self, weights: Array) -> "Sample":
        """The same rows under other weights."""
        return replace(self, weights=weights)

    def main_scores(self, residual: Array) -> Array:
        """Inner products (p, size) of every input's functions with a centred residual."""
        weighted = self.weights * residual
        if self.stored.shape[1] == self.count:
            return self.stored @ weighted

        def block(rows: Sample, r: Array) -> Array:
            return jax.vmap(SmoothBasis.raw)(rows.basis, rows.X) @ r

        raw = self.sum(block, self.cost(len(self.X), self.count), weighted)
        return (self.basis.coefficients * raw[:, None]).sum(-1)
