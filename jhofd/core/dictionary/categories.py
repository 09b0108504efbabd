"""Score tests of whole terms that hold a category of many labels.

A category's functions have no order of smoothness, so its effects spread over all of them, and
the first few that the search for pairs multiplies say little.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import Leaf, divide, pytree
from .sample import Sample

# The functions of the other input in a pair: if it is any input, and if it has many labels too.
SMOOTH, CROSSED = 2, 32
KEPT = 8


@pytree
class WholeTerms:
    """The terms that score best."""

    terms: Leaf
    """(KEPT, 2), with -1 for the second input of a main effect."""
    evidence: Leaf
    """Twice the log Bayes factor, were all the term's atoms equally likely to act."""
    variance: Leaf
    """Of each atom's coefficient."""


def score_categories(sample: Sample, residual: Array, long: Array, allowed: Array) -> WholeTerms:
    """Test the categories `long` (c,) alone and with the `allowed` (c, p) inputs."""
    p, c, count = len(sample.X), len(long), sample.count
    crossed = min(count, CROSSED + 1)

    def block(rows: Sample, r: Array) -> tuple[Array, Array]:
        own = rows.functions(count, long.clip(0))[:, 1:]
        smooth = rows.functions(SMOOTH + 1)[:, 1:]
        others = [own[:, : crossed - 1].reshape(-1, len(r)), smooth.reshape(-1, len(r))]
        left = own * (rows.weights * r)[None, None]
        right = jnp.concatenate([jnp.ones_like(r)[None], *others]).T
        return left @ right, left**2 @ right**2

    width = 3 * sample.cost(c, count) + 3 * sample.cost(p, SMOOTH + 1)
    scores, sandwich = sample.sum(block, width, residual)
    # Columns go to the constant, the long categories and then every input.
    test = np.repeat(np.arange(1 + c + p), [1] + [crossed - 1] * c + [SMOOTH] * p)
    sums = jnp.stack([divide(scores**2, sandwich), sandwich > 0, scores**2 - sandwich]).sum(2)
    square, atoms, excess = jnp.zeros((3, c, 1 + c + p), scores.dtype).at[..., test].add(sums)
    ratio = divide(square, atoms).clip(1)
    other = jnp.concatenate([jnp.array([-1], long.dtype), long, jnp.arange(p, dtype=long.dtype)])
    tried = jnp.concatenate(
        [np.ones((c, 1), bool), allowed[:, long] & (long >= 0)[None], allowed], 1
    )
    evidence = jnp.where(tried & (long >= 0)[:, None], atoms * (ratio - 1 - jnp.log(ratio)), 0)
    best, place = lax.top_k(evidence.ravel(), min(KEPT, evidence.size))
    k, j = jnp.divmod(place, len(other))
    pair = jnp.stack([long[k], other[j]], 1)
    terms = jnp.where(pair[:, 1:] >= 0, jnp.sort(pair, 1), pair)
    return WholeTerms(terms, best, divide(excess, atoms)[k, j].clip(0))
