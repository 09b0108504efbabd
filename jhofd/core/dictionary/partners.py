"""Each input's most correlated others."""

import jax.numpy as jnp
from jax import Array, lax

from ..arrays import Leaf, pytree
from ..blocks import map_items
from .sample import Sample

# A near copy shows on any rows, so this many are enough to find it.
GLANCED_ROWS = 1024
FUNCTIONS = 3


@pytree
class Partners:
    """For p inputs, closest first."""

    inputs: Leaf
    """(p, partners)."""
    correlation: Leaf
    """(p, partners, FUNCTIONS): between the two inputs' functions of each rank."""


def find_partners(sample: Sample, count: int) -> Partners:
    """The `count` inputs whose straight lines correlate most with each input's."""
    p, n = sample.X.shape
    every = slice(None, None, -(-n // GLANCED_ROWS))
    some = Sample(
        sample.basis,
        sample.X[:, every],
        sample.weights[every],
        sample.stored[..., every],
        sample.budget,
    )
    lines = some.map(lambda rows: rows.functions(2)[:, 1], some.cost(p, 2))
    lines *= jnp.sqrt(some.weights)[None]
    lines /= jnp.linalg.norm(lines, axis=1, keepdims=True).clip(jnp.finfo(lines.dtype).tiny)

    def closest(i: Array) -> Array:
        return lax.top_k(abs(lines @ lines[i]).at[i].set(-1), min(count, p - 1))[1]

    inputs = map_items(closest, jnp.arange(p), sample.budget // p)
    ranks = min(FUNCTIONS + 1, sample.count)

    def block(rows: Sample) -> Array:
        own = rows.functions(ranks)[:, 1:]
        return (own[:, None] * own[inputs]) @ rows.weights

    return Partners(inputs, sample.sum(block, sample.cost(p, ranks) + 2 * inputs.size * ranks))
