"""HOGS atoms for a list of interactions of one order.

Where the list holds most pairs of a few inputs, their moments are read off dense matrix products.
Otherwise each term's are summed on their own.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import pytree, static
from ..blocks import as_columns, cross_moments, map_items
from ..hogs import inverse_norm, project
from .pairs import third_moments
from .sample import Sample
from .terms import ranks


@functools.cache
def _layout(order: int, functions: int) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of a term's smoothest products, and of all its atoms of lower order."""
    grid = np.indices((functions + 1,) * order, np.int32).reshape(order, -1).T
    return ranks(order, functions, max(9, 2 * functions)), grid[(grid == 0).any(1)]


def _is_dense(sample: Sample, terms: Array) -> bool:
    return terms.shape[1] == 2 and len(sample.X) ** 2 <= 8 * len(terms)


def _batch(sample: Sample, terms: Array, functions: int, width: int) -> tuple[int, int]:
    """How many terms to take at once, and what they then hold for each row."""
    rows = min(len(sample.weights), 2048)
    most = max(1, min(len(terms), sample.budget // (8 * width * rows)))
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
        source = _dense_scores if _is_dense(sample, self.terms) else _term_scores
        raw = source(sample, self.terms.clip(0), self.functions, sample.weights * residual)
        correction = (self.projection * raw[:, None, *lower.T]).sum(-1)
        return self.scale * (raw[:, *top.T] - correction)

    def values(self, rows: Sample, slot: Array, product: Array) -> Array:
        """The values of some atoms, (atoms, n)."""
        top, lower = _layout(self.terms.shape[1], self.functions)
        inputs, count = self.terms[slot].clip(0), self.functions + 1
        values = rows.products(inputs, jnp.asarray(top)[product], count)
        table, places = rows.table(inputs, count)
        projection = self.projection[slot, product]
        if inputs.shape[1] == 2:
            # A pair's lower atoms are its inputs' own functions, which need no multiplying.
            for k, (a, b) in enumerate(lower.tolist()):
                values -= projection[:, k, None] * table[places[:, int(b > 0)], a + b]
        else:
            parts = rows.products(inputs[:, None], jnp.asarray(lower)[None], count)
            values -= (projection[..., None] * parts).sum(1)
        return self.scale[slot, product][:, None] * values


def _dense_scores(sample: Sample, pairs: Array, functions: int, weighted: Array) -> Array:
    def block(rows: Sample, r: Array) -> Array:
        f = rows.functions(functions + 1).swapaxes(0, 1)
        return cross_moments(f * r[None, None], as_columns(f), f.shape)

    every = sample.sum(block, 3 * sample.cost(len(sample.X), functions + 1), weighted)
    return jnp.moveaxis(every[:, :, *pairs.T], -1, 0)


def _term_scores(sample: Sample, terms: Array, functions: int, weighted: Array) -> Array:
    count, order = functions + 1, terms.shape[1]
    most, cost = _batch(sample, terms, functions, 2 * count ** (order - 1))

    def block(rows: Sample, r: Array) -> Array:
        def one(place: Array) -> Array:
            *sides, last = (table[k, :count] for k in place)
            left = r[None]
            for side in sides:
                left = (left[:, None] * side[None]).reshape(-1, len(r))
            return (left @ last.T).reshape((count,) * order)

        table, places = rows.table(terms, count)
        return map_items(one, places, most)

    return sample.sum(block, cost, weighted)


def _dense_system(sample: Sample, pairs: Array, functions: int) -> tuple[Array, Array]:
    top, lower = _layout(2, functions)

    def block(rows: Sample) -> tuple[Array, Array]:
        f = rows.functions(functions + 1).swapaxes(0, 1)
        squares = cross_moments(f**2 * rows.weights[None, None], as_columns(f**2), f.shape)
        return third_moments(f, f, rows.weights), squares

    width = sample.cost(len(sample.X), functions + 1) + len(sample.X) * (functions + 2) ** 2 // 2
    third, squares = sample.sum(block, width // 4)
    (i, j), (a, b) = pairs.T, np.concatenate([lower, top]).T
    # A lower atom is a function of one side, which meets that side's factor of each product.
    on_right, c = lower[:, 1:] > 0, lower.sum(1, keepdims=True)
    sides = jnp.stack([third[..., i, j], third[..., j, i]])
    system = sides[on_right.astype(int), c, np.where(on_right, b, a), np.where(on_right, a, b)]
    return system, squares[*top.T][:, i, j].T


def _term_system(sample: Sample, terms: Array, functions: int) -> tuple[Array, Array]:
    top, lower = _layout(terms.shape[1], functions)
    index, m = jnp.asarray(np.concatenate([lower, top])), len(lower)
    most, cost = _batch(sample, terms, functions, len(index) + m)

    def block(rows: Sample) -> tuple[Array, Array]:
        def one(term: Array) -> tuple[Array, Array]:
            values = rows.products(term[None], index, functions + 1) * root[None]
            return values[:m] @ values.T, (values[m:] ** 2).sum(1)

        root = jnp.sqrt(rows.weights)
        return map_items(one, terms, most)

    system, square = sample.sum(block, cost)
    return jnp.moveaxis(system, 0, -1), square


def build_dictionary(sample: Sample, terms: Array, functions: int) -> Dictionary:
    """Make each term's products orthogonal to all its atoms of lower order."""
    source = _dense_system if _is_dense(sample, terms) else _term_system
    system, square = source(sample, terms.clip(0), functions)
    gram, cross = jnp.split(system, [len(system)], 1)
    projection, _ = project(gram, cross)
    variance = square - (projection * cross).sum(0).T
    scale = jnp.where(terms[:, :1] >= 0, inverse_norm(variance, square), 0)
    return Dictionary(terms, projection.T, scale, functions)
