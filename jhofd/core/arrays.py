"""Small array tools that every stage shares."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")
P = ParamSpec("P")
# A field of a pytree that travels: a NumPy array on the host, a JAX array on the device.
Leaf: TypeAlias = Any


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as part of its structure."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can trace."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def full_precision(function: Callable[P, T]) -> Callable[P, T]:
    """Keep float32 products in float32: GPUs and TPUs round their operands by default."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **options: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **options)

    return wrapped


def take(tree: T, index: Any) -> T:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def divide(numerator: Array | float, denominator: Array) -> Array:
    """The quotient where the denominator is positive, and zero elsewhere."""
    positive = denominator > 0
    return jnp.where(positive, numerator / jnp.where(positive, denominator, 1), 0)


def first(mask: Array, count: int) -> tuple[Array, Array]:
    """Positions of the first `count` true entries of the last axis, and which of them exist."""
    padding = [(0, 0)] * (mask.ndim - 1) + [(0, max(0, count - mask.shape[-1]))]
    found, positions = lax.top_k(jnp.pad(mask, padding).astype(jnp.float32), count)
    return jnp.where(found > 0, positions, 0), found > 0


def membership(owner: Array, count: int, like: Array) -> Array:
    """The (count, len(owner)) matrix that sums entries by owner; -1 belongs to nobody."""
    return (jnp.arange(count)[:, None] == owner[None]).astype(like.dtype)


def rounding(like: Array) -> float:
    """The share of a variance below which second moments cannot tell it from zero."""
    return float(jnp.finfo(like.dtype).eps) ** (2 / 3)
