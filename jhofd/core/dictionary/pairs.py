"""HOGS for a whole tile of pairs, from a few matrix products."""

import numpy as np
from jax import Array

from ..arrays import pytree
from ..blocks import as_columns, cross_moments, sum_rows
from ..hogs import inverse_norm, project


@pytree
class PairMoments:
    """Of a tile's pairs (i, j), on the last two axes; a, b, c run from 0, the constant, to L."""

    left: Array
    """E[phi_c(X_i) phi_a(X_i) phi_b(X_j)], as (c, a, b, i, j)."""
    right: Array
    """E[phi_c(X_j) phi_a(X_i) phi_b(X_j)], as (c, a, b, i, j)."""
    square: Array
    """E[(phi_a(X_i) phi_b(X_j))^2] for a, b > 0."""


@pytree
class Corrections:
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


def pair_moments(left: Array, right: Array, weights: Array, budget: int) -> PairMoments:
    """The moments of every left input with every right one, from (L + 1, inputs, rows)."""

    def block(rows: tuple[Array, Array, Array]) -> PairMoments:
        f, g, w = rows
        square = cross_moments(f[1:] ** 2 * w[None, None], as_columns(g[1:] ** 2), g[1:].shape)
        return PairMoments(
            third_moments(f, g, w), third_moments(g, f, w).transpose(0, 2, 1, 4, 3), square
        )

    most = 2 * budget // (len(left) ** 2 * (left.shape[1] + right.shape[1]))
    return sum_rows(block, (left, right, weights), most)


def contract(first: Array, second: Array) -> Array:
    """Sum first[c] * second[c], unrolled so that it fuses into its consumer."""
    return sum((first[c] * second[c] for c in range(1, len(first))), first[0] * second[0])


def solve_pairs(building: PairMoments, boosted: PairMoments | None) -> Corrections:
    """HOGS under the building rows; means and norms under the boosted rows, if those differ."""
    cross = building.left[0, 1:, 1:]
    on_left, on_right = building.left[1:, 1:, 1:], building.right[1:, 1:, 1:]
    own = building.right[1:, 0, 1:]
    # A is [[I, G], [G', I]], so the left input's block is eliminated by hand.
    gram = own - contract(cross[:, :, None], cross[:, None])
    rest = on_right - contract(cross[:, :, None, None], on_left[:, None])
    norms = own[np.arange(len(own)), np.arange(len(own))]
    right, independent = project(gram, rest.reshape(len(rest), -1, *rest.shape[3:]), norms)
    right = right.reshape(rest.shape)
    left = on_left - contract(cross.swapaxes(0, 1)[:, :, None, None], right[:, None])
    singular = ~(independent | (norms < 0.5)).all(0)
    if boosted is None:
        variance = building.square - cross**2 - contract(left, on_left) - contract(right, on_right)
        return Corrections(left, right, cross, inverse_norm(variance, building.square), singular)

    def times(coefficients: Array, moments: Array) -> Array:
        return contract(coefficients[:, None], moments[:, :, None, None])

    m = boosted
    mean = m.left[0, 1:, 1:] - contract(left, m.left[0, 1:, :1, None])
    mean -= contract(right, m.left[0, 0, 1:, None, None])
    square = m.square + contract(left, times(left, m.left[1:, 1:, 0]) - 2 * m.left[1:, 1:, 1:])
    both = 2 * times(left, m.left[0, 1:, 1:]) + times(right, m.right[1:, 0, 1:])
    square += contract(right, both - 2 * m.right[1:, 1:, 1:])
    return Corrections(left, right, mean, inverse_norm(square - mean**2, m.square), singular)
