"""The whole dictionary of main effects and pairs, held as moments and never as columns.

With F the stacked bases, every product's inner product with a residual r is in (F * r) F', and
HOGS is a small correction to it. Pairs are taken in tiles.
"""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import pytree, take
from ..blocks import (
    FEW_TILES,
    as_columns,
    count_tiles,
    map_items,
    pair_tiles,
)
from ..hogs import inverse_norm
from .pairs import Corrections, PairMoments, contract, pair_moments, solve_pairs

Tile = tuple[Array, Array]
"""Left inputs and right inputs. The right ones begin with the left ones."""


@pytree
class Atom:
    """scale * (phi_a(X_i) phi_b(X_j) - sum of lower * phi), where phi_0 is the constant."""

    inputs: Array
    """(i, j), with j = -1 for a main effect."""
    index: Array
    """(a, b), with b = 0 for a main effect."""
    lower: Array
    """(2, L + 1): the projection on each input's basis."""
    scale: Array

    def __call__(self, features: Array, places: Array) -> Array:
        """Its values, from bases (inputs, L + 1, n) and the places of i and j among them."""
        (i, j), (a, b) = places, self.index
        flat, size = features.reshape(-1, features.shape[-1]), features.shape[1]

        def row(place: Array, function: Array | int) -> Array:
            return flat.at[place % len(features) * size + function].get(mode="clip")

        lower = sum(c * row(i, k) + d * row(j, k) for k, (c, d) in enumerate(self.lower.T) if k)
        return self.scale * (row(i, a) * row(j, b) - lower - self.lower[0, 0])


def _largest(size: Array) -> tuple[Array, ...]:
    """Where an array peaks. Two plain passes beat one argmax over a large one."""
    head = jnp.unravel_index(size.max(-1).argmax(), size.shape[:-1])
    return tuple(k.astype(jnp.int32) for k in (*head, size[head].argmax()))


def _halves(rows: Array) -> Array:
    padding = [(0, 0)] * (rows.ndim - 1) + [(0, rows.shape[-1] % 2)]
    return jnp.pad(rows, padding).reshape(*rows.shape[:-1], 2, -1)


def _weighted_product(rows: Array, weights: Array, columns: Array) -> Array:
    """(rows * weights) @ columns, from operands that may come in two halves of the sample.

    Summing halves lets a CPU weigh the rows inside the product, so that small fits stay in cache.
    """
    if rows.ndim == 2:
        return (rows * weights[None]) @ columns
    return ((rows * _halves(weights)[:, None]) @ columns).sum(0)


def _sides(features: Array, tile: Tile) -> tuple[Array, Array]:
    return features[tile[0]].swapaxes(0, 1), features[tile[1]].swapaxes(0, 1)


def _operands(features: Array, tile: Tile, halved: bool) -> tuple[Array, Array]:
    left, right = _sides(features, tile)
    # The last row, the constant, scores the main effects in the same product.
    rows = jnp.concatenate([left[1:].reshape(-1, left.shape[-1]), left[0, :1]])
    columns = as_columns(right[1:])
    if halved:
        return _halves(rows).swapaxes(0, 1), _halves(columns.T).transpose(1, 2, 0)
    return rows, columns


def _best_pair(tile: Tile, products: Array, mains: Array, fix: Corrections) -> tuple[Atom, Array]:
    """From raw scores: the products' (a, b, i, j), and the right inputs' own (b, j)."""
    corrected = products - contract(fix.left, mains[:, None, None, : len(tile[0]), None])
    corrected -= contract(fix.right, mains[:, None, None, None, :])
    at = a, b, i, j = _largest(jnp.abs(corrected) * fix.scale)
    lower = jnp.stack([fix.left[:, *at], fix.right[:, *at]])
    # Recomputing the winner's score saves storing every signed one.
    score = fix.scale[at] * (products[at] - lower[0] @ mains[:, i] - lower[1] @ mains[:, j])
    lower = jnp.concatenate([jnp.stack([fix.mean[at], 0])[:, None], lower], 1)
    inputs, index = jnp.stack([tile[0][i], tile[1][j]]), jnp.stack([a, b]) + 1
    return Atom(inputs, index, lower, fix.scale[at]), score


def _best_main(inputs: Array, mains: Array, mean: Array, scale: Array) -> tuple[Atom, Array]:
    """From some inputs' raw scores (L, inputs), and every input's means and scales (p, L + 1)."""
    scores = jnp.where(inputs[None] >= 0, mains * scale[inputs, 1:].T, 0)
    a, j = _largest(jnp.abs(scores))
    at = inputs[j], a + 1
    lower = jnp.zeros((2, mean.shape[1]), mean.dtype).at[0, 0].set(mean[at])
    return Atom(jnp.stack([at[0], -1]), jnp.stack([at[1], 0]), lower, scale[at]), scores[a, j]


def _better(one: tuple[Atom, Array], other: tuple[Atom, Array]) -> tuple[Atom, Array]:
    return jax.tree.map(partial(jnp.where, abs(one[1]) >= abs(other[1])), one, other)


def dense_dictionary(
    features: Array, building: Array, boosted: Array | None, memory: int
) -> tuple[Callable[[Array], tuple[Atom, Array]], Array]:
    """Prepare the search of all atoms, for `features` (p, L + 1, n), within `memory` bytes.

    `building` weighs the rows of HOGS, and `boosted` those of boosting if they differ. Returns the
    search, from a weighted, centred residual to the best atom and its score, and the number of
    pairs whose A was singular.
    """
    p, size, n = features.shape
    budget = memory // features.dtype.itemsize
    per_pair = 8 * size**3
    tiles = jax.tree.map(jnp.asarray, pair_tiles(p, count_tiles(p, size - 1, budget // per_pair)))
    count, height, width = len(tiles[0]), tiles[0].shape[1], tiles[1].shape[1]
    at_once = budget // (per_pair * height * width + size * n * (height + width))

    def correct(tile: Tile) -> Corrections:
        def moments(weights: Array) -> PairMoments:
            left, right = _sides(features, tile)
            # A lone tile is taken square, so that both sides' moments are the same product.
            found = pair_moments(right if count == 1 else left, right, weights, budget)
            return take(found, np.s_[..., :height, :])

        found = solve_pairs(moments(building), None if boosted is None else moments(boosted))
        i, j = tile[0][:, None], tile[1][None]
        once = (i >= 0) & (j >= 0) & ((i < j) | (j < i[:1]))
        scale = jnp.where(once[None, None], found.scale, 0)
        return Corrections(
            found.left, found.right, found.mean, scale, (found.singular & once).sum()
        )

    # Keep what the budget allows; the rest is recomputed at every step.
    keep = count * height * width * 2 * size**3 <= budget
    kept = map_items(correct, tiles, 1) if keep else None
    singular = kept.singular if kept else map_items(lambda t: correct(t).singular, tiles, at_once)

    weights = building if boosted is None else boosted
    main_mean, main_square = features @ weights, features**2 @ weights
    main_scale = inverse_norm(main_square - main_mean**2, main_square)

    def best_in(
        tile: Tile, fix: Corrections | None, operands: tuple[Array, Array] | None, residual: Array
    ) -> tuple[Atom, Array]:
        rows, columns = operands or _operands(features, tile, halved=False)
        product = _weighted_product(rows, residual, columns)[:, : (size - 1) * width]
        mains = product[-1].reshape(size - 1, width)
        products = product[:-1].reshape(size - 1, height, size - 1, width).swapaxes(1, 2)
        return _better(
            _best_main(tile[1], mains, main_mean, main_scale),
            _best_pair(tile, products, mains, fix or correct(tile)),
        )

    def search_in_turn(residual: Array) -> tuple[Atom, Array]:
        rivals = map_items(lambda at: best_in(at[0], at[1], None, residual), (tiles, kept), at_once)
        return take(rivals, jnp.abs(rivals[1]).argmax())

    if count > min(at_once, FEW_TILES):
        return search_in_turn, singular.sum()
    # A few tiles run side by side, each on stored operands that stay in one core's cache.
    each = [take((tiles, kept), k) for k in range(count)]
    searches = [partial(best_in, t, fix, _operands(features, t, count == 1)) for t, fix in each]
    return lambda residual: reduce(_better, (f(residual) for f in searches)), singular.sum()
