"""The whole dictionary of main effects and pairs, held as moments and never as columns.

With F the stacked bases, every product's inner product with a residual r is in (F * r) F', and
HOGS is a small correction to it. Pairs are taken in tiles.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .arrays import pytree, take
from .blocks import as_columns, count_tiles, cross_moments, map_items, pair_tiles, sum_rows
from .hogs import inverse_norm, project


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


@pytree
class _Moments:
    """Of a tile's pairs (i, j), on the last two axes; a, b, c run from 0, the constant, to L."""

    left: Array
    """E[phi_c(X_i) phi_a(X_i) phi_b(X_j)], as (c, a, b, i, j)."""
    right: Array
    """E[phi_c(X_j) phi_a(X_i) phi_b(X_j)], as (c, a, b, i, j)."""
    square: Array
    """E[(phi_a(X_i) phi_b(X_j))^2] for a, b > 0."""


@pytree
class _Corrections:
    """The HOGS solution of a tile, with a, b, c > 0."""

    left: Array
    right: Array
    mean: Array
    scale: Array
    singular: Array


def third_moments(left: Array, right: Array, weights: Array) -> Array:
    """E[left[c, i] left[a, i] right[b, j]] as (c, a, b, i, j), from (functions, inputs, rows)."""
    c, a = np.triu_indices(len(left))
    symmetric = np.zeros((len(left), len(left)), int)
    symmetric[c, a] = symmetric[a, c] = np.arange(len(a))
    products = left[c] * left[a] * weights[None, None]
    return cross_moments(products, as_columns(right), right.shape)[symmetric]


def _moments(left: Array, right: Array, weights: Array, budget: int) -> _Moments:
    def block(rows: tuple[Array, Array, Array]) -> _Moments:
        f, g, w = rows
        square = cross_moments(f[1:] ** 2 * w[None, None], as_columns(g[1:] ** 2), g[1:].shape)
        return _Moments(
            third_moments(f, g, w), third_moments(g, f, w).transpose(0, 2, 1, 4, 3), square
        )

    most = 2 * budget // (len(left) ** 2 * (left.shape[1] + right.shape[1]))
    return sum_rows(block, (left, right, weights), most)


def _contract(first: Array, second: Array) -> Array:
    """Sum first[c] * second[c], unrolled so that it fuses into its consumer."""
    return sum((first[c] * second[c] for c in range(1, len(first))), first[0] * second[0])


def _solve(building: _Moments, boosted: _Moments | None) -> _Corrections:
    """HOGS under the building rows; means and norms under the boosted rows, if those differ."""
    cross = building.left[0, 1:, 1:]
    on_left, on_right = building.left[1:, 1:, 1:], building.right[1:, 1:, 1:]
    own = building.right[1:, 0, 1:]
    # A is [[I, G], [G', I]], so the left input's block is eliminated by hand.
    gram = own - _contract(cross[:, :, None], cross[:, None])
    rest = on_right - _contract(cross[:, :, None, None], on_left[:, None])
    norms = own[np.arange(len(own)), np.arange(len(own))]
    right, independent = project(gram, rest.reshape(len(rest), -1, *rest.shape[3:]), norms)
    right = right.reshape(rest.shape)
    left = on_left - _contract(cross.swapaxes(0, 1)[:, :, None, None], right[:, None])
    singular = ~(independent | (norms < 0.5)).all(0)
    if boosted is None:
        variance = (
            building.square - cross**2 - _contract(left, on_left) - _contract(right, on_right)
        )
        return _Corrections(left, right, cross, inverse_norm(variance, building.square), singular)

    def times(coefficients: Array, moments: Array) -> Array:
        return _contract(coefficients[:, None], moments[:, :, None, None])

    m = boosted
    mean = m.left[0, 1:, 1:] - _contract(left, m.left[0, 1:, :1, None])
    mean -= _contract(right, m.left[0, 0, 1:, None, None])
    square = m.square + _contract(left, times(left, m.left[1:, 1:, 0]) - 2 * m.left[1:, 1:, 1:])
    both = 2 * times(left, m.left[0, 1:, 1:]) + times(right, m.right[1:, 0, 1:])
    square += _contract(right, both - 2 * m.right[1:, 1:, 1:])
    return _Corrections(left, right, mean, inverse_norm(square - mean**2, m.square), singular)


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

    def sides(tile: tuple[Array, Array]) -> tuple[Array, Array]:
        return features[tile[0]].swapaxes(0, 1), features[tile[1]].swapaxes(0, 1)

    def correct(tile: tuple[Array, Array]) -> _Corrections:
        def moments(weights: Array) -> _Moments:
            left, right = sides(tile)
            # A lone tile is taken square, so that both sides' moments are the same product.
            found = _moments(right if count == 1 else left, right, weights, budget)
            return take(found, np.s_[..., :height, :])

        found = _solve(moments(building), None if boosted is None else moments(boosted))
        i, j = tile[0][:, None], tile[1][None]
        once = (i >= 0) & (j >= 0) & ((i < j) | (j < i[:1]))
        scale = jnp.where(once[None, None], found.scale, 0)
        return _Corrections(
            found.left, found.right, found.mean, scale, (found.singular & once).sum()
        )

    def operands(tile: tuple[Array, Array]) -> tuple[Array, Array]:
        left, right = sides(tile)
        # The last row, the constant, scores the main effects in the same product.
        rows = jnp.concatenate([left[1:].reshape(-1, n), left[0, :1]])
        if count > 1:
            return rows, as_columns(right[1:])
        columns = _halves(as_columns(right[1:]).T)
        return _halves(rows).swapaxes(0, 1), columns.transpose(1, 2, 0)

    # Keep what the budget allows; the rest is recomputed at every step.
    kept_operands = map_items(operands, tiles, count) if at_once >= count else None
    keep = count * height * width * 2 * size**3 <= budget
    kept = map_items(correct, tiles, 1) if keep else None
    singular = kept.singular if kept else map_items(lambda t: correct(t).singular, tiles, at_once)

    weights = building if boosted is None else boosted
    main_mean, main_square = features @ weights, features**2 @ weights
    main_scale = inverse_norm(main_square - main_mean**2, main_square)

    def best_in(residual: Array, item: tuple) -> tuple[Atom, Array]:
        """A tile's best atom, of a pair or a main effect, and its score."""
        tile, (rows, columns) = item[0], item[1] or operands(item[0])
        fix = item[2] or correct(tile)
        product = _weighted_product(rows, residual, columns)[:, : (size - 1) * width]
        mains = product[-1].reshape(size - 1, width)
        scores = product[:-1].reshape(size - 1, height, size - 1, width).swapaxes(1, 2)
        corrected = scores - _contract(fix.left, mains[:, None, None, :height, None])
        corrected -= _contract(fix.right, mains[:, None, None, None, :])
        a, b, i, j = _largest(jnp.abs(corrected) * fix.scale)
        lower = jnp.stack([fix.left[:, a, b, i, j], fix.right[:, a, b, i, j]])
        # Recomputing the winner's score saves storing every signed one.
        score = scores[a, b, i, j] - lower[0] @ mains[:, i] - lower[1] @ mains[:, j]
        lower = jnp.concatenate([jnp.stack([fix.mean[a, b, i, j], 0])[:, None], lower], 1)
        inputs, index = jnp.stack([tile[0][i], tile[1][j]]), jnp.stack([a, b]) + 1
        pair = Atom(inputs, index, lower, fix.scale[a, b, i, j]), score * fix.scale[a, b, i, j]

        scores = jnp.where(tile[1][None] >= 0, mains * main_scale[tile[1], 1:].T, 0)
        a, j = _largest(jnp.abs(scores))
        at = tile[1][j], a + 1
        centring = jnp.zeros_like(lower).at[0, 0].set(main_mean[at])
        main = Atom(jnp.stack([at[0], -1]), jnp.stack([at[1], 0]), centring, main_scale[at])
        return jax.tree.map(partial(jnp.where, abs(pair[1]) > abs(scores[a, j])), pair, (main, scores[a, j]))

    items = tiles, kept_operands, kept
    only = take(items, 0) if count == 1 else None

    def search(residual: Array) -> tuple[Atom, Array]:
        if only:
            return best_in(residual, only)
        rivals = map_items(partial(best_in, residual), items, at_once)
        return take(rivals, jnp.abs(rivals[1]).argmax())

    return search, singular.sum()
