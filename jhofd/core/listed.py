"""HOGS atoms for a list of interactions of one order."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from .arrays import pytree, static
from .blocks import map_items
from .hogs import inverse_norm, project
from .sample import Sample
from .terms import ranks


@functools.cache
def _layout(order: int, functions: int) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of a term's smoothest products, and of all its atoms of lower order."""
    grid = np.indices((functions + 1,) * order, np.int32).reshape(order, -1).T
    return ranks(order, functions, max(9, 2 * functions)), grid[(grid == 0).any(1)]


def _in_batches(sample: Sample, terms: Array, functions: int, width: int) -> tuple[int, int]:
    """How many terms to take at once, and what they then hold for each row."""
    rows = min(len(sample.weights), 1024)
    most = max(1, min(len(terms), sample.budget // (width * rows)))
    return most, most * width + sample.cost(most * terms.shape[1], functions + 1)


@pytree
class Dictionary:
    """For each term, unit atoms scale * (product - projection @ lower atoms)."""

    terms: Array
    """(terms, order); an unused slot is all -1."""
    projection: Array
    """(terms, products, lower)."""
    scale: Array
    """(terms, products); zero where nothing is left of a product."""
    functions: int = static()

    @property
    def index(self) -> np.ndarray:
        """The ranks (products, order) of each product's factors."""
        return _layout(self.terms.shape[1], self.functions)[0]

    def scores(self, sample: Sample, residual: Array) -> Array:
        """Every atom's inner product with the residual, (terms, products)."""
        top, lower = _layout(self.terms.shape[1], self.functions)

        def block(rows: Sample, r: Array) -> Array:
            table, places = rows.table(self.terms.clip(0), self.functions + 1)

            def one(place: Array) -> Array:
                *sides, last = (table[k, : self.functions + 1] for k in place)
                left = (rows.weights * r)[None]
                for side in sides:
                    left = (left[:, None] * side[None]).reshape(-1, len(r))
                return (left @ last.T).reshape((self.functions + 1,) * len(place))

            return map_items(one, places, most)

        width = 2 * (self.functions + 1) ** (self.terms.shape[1] - 1)
        most, cost = _in_batches(sample, self.terms, self.functions, width)
        raw = sample.sum(block, cost, residual)
        correction = (self.projection * raw[:, None, *lower.T]).sum(-1)
        return self.scale * (raw[:, *top.T] - correction)

    def values(self, rows: Sample, slot: Array, product: Array) -> Array:
        """The values of some atoms, (atoms, n)."""
        top, lower = _layout(self.terms.shape[1], self.functions)
        lower = np.broadcast_to(lower, (len(slot), *lower.shape))
        index = jnp.concatenate([jnp.asarray(top)[product][:, None], lower], 1)
        parts = rows.products(self.terms[slot].clip(0)[:, None], index, self.functions + 1)
        weights = jnp.pad(-self.projection[slot, product], ((0, 0), (1, 0)), constant_values=1)
        return ((weights * self.scale[slot, product][:, None])[..., None] * parts).sum(1)


def build_dictionary(sample: Sample, terms: Array, functions: int) -> Dictionary:
    """Make each term's products orthogonal to all its atoms of lower order."""
    top, lower = _layout(terms.shape[1], functions)
    index, m = jnp.asarray(np.concatenate([lower, top])), len(lower)

    def block(rows: Sample) -> tuple[Array, Array]:
        def one(term: Array) -> tuple[Array, Array]:
            values = rows.products(term[None], index, functions + 1) * jnp.sqrt(rows.weights)[None]
            return values[:m] @ values.T, (values[m:] ** 2).sum(1)

        return map_items(one, terms.clip(0), most)

    most, cost = _in_batches(sample, terms, functions, len(index) + m)
    system, square = sample.sum(block, cost)
    system = jnp.moveaxis(system, 0, -1)
    projection, _ = project(system[:, :m], system[:, m:])
    variance = square - (projection * system[:, m:]).sum(0).T
    scale = jnp.where(terms[:, :1] >= 0, inverse_norm(variance, square), 0)
    return Dictionary(terms, projection.T, scale, functions)
