"""Replications on the devices: fit a sample, score the fit on fresh rows, and bootstrap it."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from .._runtime.programs import Program
from ..core.arrays import Leaf, full_precision, take
from ..core.blocks import map_items


class Stream(IntEnum):
    """Added to a replication's number, each gives keys apart from those of the samples."""

    REFERENCE = 1 << 30
    FRESH = 2 << 30
    BOOTSTRAP = 3 << 30


def key_of(seed: Leaf, number: Leaf) -> Array:
    """The key from which a replication draws."""
    return jax.random.fold_in(jax.random.key(seed), number)


class Samples(NamedTuple):
    """Some replications' data, on a leading axis."""

    X: Leaf
    y: Leaf
    reference: Leaf | None
    number: Leaf


class Fresh(NamedTuple):
    """Blocks of rows that no fit sees, and the exact components there if they are known."""

    X: Leaf
    y: Leaf
    components: Leaf | None
    """(blocks, rows, terms)"""
    terms: Leaf | None
    output_variance: Leaf
    signal_variance: Leaf | None

    @staticmethod
    def of(X: np.ndarray, y: np.ndarray, exact: dict | None, blocks: int, dtype: Any) -> "Fresh":
        """Cut rows into blocks. Both variances are taken over all of them."""

        def cut(rows: np.ndarray) -> np.ndarray:
            return rows.reshape(blocks, -1, *rows.shape[1:]).astype(dtype)

        if not exact:
            return Fresh(cut(X), cut(y), None, None, dtype.type(y.var()), None)
        terms = np.full((len(exact), max(map(len, exact))), -1, np.int32)
        for row, term in zip(terms, exact):
            row[: len(term)] = sorted(term)
        values = np.stack(list(exact.values()), axis=1)
        variances = dtype.type(y.var()), dtype.type(values.sum(1).var())
        return Fresh(cut(X), cut(y), cut(values), terms, *variances)


class Fitted(NamedTuple):
    """What a method makes of one sample. Terms are in slots, and an unused slot holds -1."""

    terms: Array
    S: Array
    structural: Array
    draws: Array | None
    """(replicates, slots): the bootstrap's S."""
    r2: Array
    """As the method states it."""
    needed: Array
    """The capacity that the fit asks for."""
    predict: Callable[[Array], Array]
    components: Callable[[Array], Array]


class Resampling(NamedTuple):
    """A replication's bootstrap: how many replicates, how many side by side, and their key."""

    replicates: int
    at_once: int
    key: Array


class Method(Protocol):
    """An estimator's static settings. Its `argument` can change without compiling."""

    def __call__(
        self, X: Array, y: Array, reference: Array | None, argument: Any, bootstrap: Resampling
    ) -> Fitted: ...


class Lanes(NamedTuple):
    """How the work of a call is laid out."""

    fits: int
    """Replications side by side on a device."""
    replicates: int
    """Bootstrap replicates side by side in each."""
    bootstrap: int
    mesh: Mesh | None


class Found(NamedTuple):
    """One replication's results."""

    terms: Leaf
    S: Leaf
    structural: Leaf
    draws: Leaf | None
    scores: Leaf
    """The `SCORES`, NaN where unknown."""
    needed: Leaf
    sound: Leaf


SCORES = ("component_error", "stated_r2", "true_r2")


def _same_terms(left: Array, right: Array) -> Array:
    """Which of the left terms is which of the right ones, as a matrix. Unused slots match none."""
    width = max(left.shape[1], right.shape[1])
    left, right = (
        jnp.pad(terms, ((0, 0), (0, width - terms.shape[1])), constant_values=-1)
        for terms in (left, right)
    )
    return (left[:, None] == right[None]).all(-1) & (left[:, :1] >= 0)


def in_slots(terms: Array, others: Array, S: Array) -> Array:
    """Move indices (..., slots) from the slots of other terms to those of `terms`."""
    match = _same_terms(terms, others)
    return jnp.where(jnp.expand_dims(match.any(1), range(S.ndim - 1)), S[..., match.argmax(1)], 0)


@full_precision
def _scores(fit: Fitted, fresh: Fresh | None, number: Array) -> Array:
    component_error = true_r2 = jnp.full((), jnp.nan, fit.S.dtype)
    if fresh is not None:
        X, y, exact = take((fresh.X, fresh.y, fresh.components), number % len(fresh.y))
        true_r2 = 1 - jnp.mean((fit.predict(X) - y) ** 2) / fresh.output_variance
        if exact is not None and fresh.terms is not None:
            match = _same_terms(fresh.terms, fit.terms)
            wrong = fit.components(X) - exact @ match.astype(exact.dtype)
            missed = jnp.where(match.any(1)[None], 0, exact)
            component_error = (
                ((wrong**2).sum() + (missed**2).sum()) / len(y) / fresh.signal_variance
            )
    return jnp.stack([component_error, fit.r2, true_r2])


def shared_out(function: Callable[..., Any], mesh: Mesh | None, gather: bool = False) -> Any:
    """Give each device its share of the first argument's items, and all of the second argument."""
    if mesh is None:
        return function
    (axis,), whole = mesh.axis_names, PartitionSpec()

    def gathered(items: Any, shared: Any) -> Any:
        return lax.all_gather(function(items, shared), axis, tiled=True)

    return jax.shard_map(
        gathered if gather else function,
        mesh=mesh,
        in_specs=(PartitionSpec(axis), whole),
        out_specs=whole if gather else PartitionSpec(axis),
        check_vma=False,
    )


@partial(Program, static=2)
def run_trials(method: Method, lanes: Lanes, samples: Samples, shared: tuple) -> Found:
    """Fit each sample. All share the method's argument, the fresh rows, a reference and a seed."""

    def one(shared: tuple, sample: Samples) -> Found:
        (X, y, reference, number), (argument, fresh, common, seed) = sample, shared
        key = key_of(seed, number + np.uint32(Stream.BOOTSTRAP))
        bootstrap = Resampling(lanes.bootstrap, lanes.replicates, key)
        sound = jnp.isfinite(X).all() & jnp.isfinite(y).all() & (y.max() > y.min())
        # A bad sample gives way to a plain one, since its fit could hold up or grow all the others.
        line = jnp.linspace(-1, 1, len(y), dtype=y.dtype)
        X, y = jnp.where(sound, X, line[:, None]), jnp.where(sound, y, line)
        fit = method(X, y, common if reference is None else reference, argument, bootstrap)
        scores, sound = _scores(fit, fresh, number), sound & jnp.isfinite(fit.S).all()
        return Found(fit.terms, fit.S, fit.structural, fit.draws, scores, fit.needed, sound)

    def every(samples: Samples, shared: tuple) -> Found:
        return map_items(partial(one, shared), samples, lanes.fits)

    return shared_out(every, lanes.mesh, gather=True)(samples, shared)
