"""Work in pieces that fit a memory budget: blocks of rows, batches of items, tiles of pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from .arrays import take

T = TypeVar("T")

# Longer sums lose float32 digits inside one matrix product.
LONGEST_SUM = 8192
# More tiles than this save too little of the redundant half to pay for their smaller products.
FEW_TILES = 7
# Small fits side by side: enough to share among a CPU's cores, and few enough to stay in its cache.
CPU_LANES = 8


def bucket(size: int) -> int:
    """Round up by at most an eighth, to a size that halves evenly and that nearby sizes share."""
    unit = 1 << max(0, size.bit_length() - 4)
    return -(-size // unit) * unit


def pad_rows(rows: Array, mode: str = "edge") -> Array:
    """Lengthen a long last axis until it splits into even blocks."""
    n = rows.shape[-1]
    extra = bucket(n) - n if n > LONGEST_SUM else 0
    return jnp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, extra)], mode) if extra else rows


def _piece(size: int, most: int) -> int:
    """The largest divisor of `size` that is at most `most`."""
    return next(d for d in range(max(1, min(size, most)), 0, -1) if size % d == 0)


def _block_size(n: int, most: int) -> int:
    # A loop over a small table's few blocks would cost more to compile than it saves.
    return n if n <= min(4 * most, LONGEST_SUM // 2) else _piece(n, min(most, LONGEST_SUM))


def _block(rows: T, start: Array, size: int) -> T:
    return jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, start, size, -1), rows)


def sum_rows(function: Callable[[Any], T], rows: Any, most: int) -> T:
    """Sum `function` over blocks of at most `most` rows, the last axis of every leaf."""
    n = jax.tree.leaves(rows)[0].shape[-1]
    size = _block_size(n, most)
    if size == n:
        return function(rows)
    traced = jax.jit(function)

    def add(sums: tuple[T, T], start: Array) -> tuple[tuple[T, T], None]:
        # Kahan's sum: `lost` carries what rounding dropped.
        total, lost = sums
        term = jax.tree.map(jnp.subtract, traced(_block(rows, start, size)), lost)
        new = jax.tree.map(jnp.add, total, term)
        return (new, jax.tree.map(lambda n, t, x: (n - t) - x, new, total, term)), None

    zero = jax.tree.map(jnp.zeros_like, traced.eval_shape(_block(rows, jnp.int32(0), size)))
    return lax.scan(add, (zero, zero), jnp.arange(0, n, size, jnp.int32))[0][0]


def map_rows(function: Callable[[Any], T], rows: Any, most: int) -> T:
    """Apply `function` to blocks of at most `most` rows, and join the results' last axes."""
    n = jax.tree.leaves(rows)[0].shape[-1]
    size = _block_size(n, most)
    if size == n:
        return function(rows)
    parts = lax.map(lambda start: function(_block(rows, start, size)), jnp.arange(0, n, size))
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], n), parts)


def map_items(function: Callable[[Any], T], items: Any, most: int, mesh: Mesh | None = None) -> T:
    """Map over the leading axis, vmapped `most` at a time. A `mesh` needs `on_mesh` around."""
    count = len(jax.tree.leaves(items)[0])
    if mesh is not None:
        return _map_on_mesh(function, items, count, most, mesh)
    size = _piece(count, most)
    if count == 1:
        return take(function(take(items, 0)), None)
    if size == count:
        return jax.vmap(function)(items)
    return lax.map(function, items, batch_size=size if size > 1 else None)


def few_lanes_on_cpu(function: Callable[..., T]) -> Callable[..., T]:
    """Make `vmap` of a function of arrays take `CPU_LANES` at a time on a CPU."""
    grouped = jax.custom_batching.custom_vmap(function)

    @grouped.def_vmap
    def _(count: int, mapped: list[bool], *arrays: Array) -> tuple[T, Any]:
        def lanes(at: Array | slice) -> T:
            own = (array[at] if is_mapped else array for array, is_mapped in zip(arrays, mapped))
            return jax.vmap(function, [0 if is_mapped else None for is_mapped in mapped])(*own)

        def in_turn() -> T:
            turns = -(-count // CPU_LANES)
            found = lax.map(lanes, np.resize(np.arange(count), (turns, -(-count // turns))))
            return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], found)

        at_once = partial(lanes, slice(None))
        # Several devices may each hold some of the lanes, which taking turns would gather.
        whole = count <= CPU_LANES or jax.device_count() > 1
        found = at_once() if whole else lax.platform_dependent(cpu=in_turn, default=at_once)
        return found, jax.tree.map(lambda _: True, found)

    # JAX cannot transpose a custom vmap, so derivatives go round it.
    differentiable = jax.custom_jvp(grouped)
    differentiable.defjvp(partial(jax.jvp, function))
    return differentiable


def _map_on_mesh(function: Callable[[Any], T], items: Any, count: int, most: int, mesh: Mesh) -> T:
    (axis,), share = mesh.axis_names, -(-count // mesh.size)
    own = take(items, (share * lax.axis_index(axis) + jnp.arange(share)) % count)
    return take(lax.all_gather(map_items(function, own, most), axis, tiled=True), slice(count))


def on_mesh(function: Callable[..., T], mesh: Mesh | None) -> Callable[..., T]:
    """Run a copy of `function` on each device, so that `map_items` can share out work inside it."""
    if mesh is None:
        return function
    whole = PartitionSpec()
    return jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)


def pair_tiles(p: int, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """Cover every pair of p inputs with about half of the p x p square.

    The inputs stand in a ring of blocks, and each block meets itself and the half of the ring
    that follows it. Returns the left and right inputs of each tile, padded with -1.
    """
    size = -(-p // tiles)
    blocks = np.arange(tiles * size, dtype=np.int32).reshape(tiles, size)
    blocks[blocks >= p] = -1
    if tiles == 1 and p > 1:
        return blocks[:, :-1], blocks
    ahead = (np.arange(tiles)[:, None] + np.arange(tiles // 2 + 1)) % tiles
    return blocks, blocks[ahead].reshape(tiles, -1)


def count_tiles(p: int, functions: int, most_pairs: int) -> int:
    """An odd number of tiles: enough to save the redundant half and to hold `most_pairs` each."""
    for_speed = min(FEW_TILES, p * functions // 144)
    for_memory = -(-p * p // (2 * max(1, most_pairs))) + (p * p > most_pairs)
    return min(max(for_speed, for_memory, 1), p) | 1


def as_columns(features: Array) -> Array:
    """Lay (functions, inputs, rows) out as the right operand of `cross_moments`."""
    flat = features.reshape(-1, features.shape[-1])
    # A CPU multiplies three times as fast when the columns fill its vector registers.
    return jnp.pad(flat, ((0, -len(flat) % 16), (0, 0))).T


def cross_moments(
    left: Array, columns: Array, shape: tuple[int, ...], precision: str | None = None
) -> Array:
    """Sums over rows of left[a, i] * right[b, j], as (a, b, i, j); `shape` starts with (b, j)."""
    product = jnp.matmul(left.reshape(-1, left.shape[-1]), columns, precision=precision)
    return product[:, : shape[0] * shape[1]].reshape(*left.shape[:2], *shape[:2]).swapaxes(1, 2)
