"""Greedy HOFD as published: HOGS on every pair, then L2-boosting over the whole dictionary."""

import math
import numbers
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .arrays import full_precision, membership, pytree, take
from .bases.families import Basis, Orthonormal, Polynomial, orthonormalise
from .blocks import LONGEST_SUM, bucket, few_lanes_on_cpu, map_rows
from .boosting import Path, boost
from .dictionary.dense import Atom, dense_dictionary
from .indices import Indices, indices

if TYPE_CHECKING:
    import optax

MEMORY = 1 << 30
CRITERIA = ("aic", "bic", "ebic")


@pytree
class GreedyFit:
    """The result of `greedy_hofd`. Each step has a slot; a term uses that of its first step."""

    bases: Orthonormal
    path: Path
    intercept: Array
    variance: Array
    """Of y, on the boosted rows."""
    rows: Array
    """The effective number of boosted rows."""
    singular_pairs: Array
    """How many pairs had a singular A. Their atoms are sound, or dropped if nothing is left."""
    stop: Array
    """How many steps of the path count."""

    def at(self, steps: ArrayLike) -> "GreedyFit":
        """The fit as it stood after `steps` steps."""
        return replace(self, stop=jnp.asarray(steps, jnp.int32))

    def at_log_n(self, constant: float) -> "GreedyFit":
        """The fit after the consistency theorem's C log n steps, or all if the path is shorter."""
        return self.at(jnp.ceil(constant * jnp.log(self.rows)).clip(0, len(self.path.step)))

    def at_best(self, criterion: str = "ebic") -> "GreedyFit":
        """The fit at the step that minimises "aic", "bic" or the extended BIC, "ebic"."""
        if criterion not in CRITERIA:
            raise ValueError(f"criterion must be one of {CRITERIA}, not {criterion!r}")
        p, size = self.bases.mean.shape
        log_atoms = math.log(p * size + math.comb(p, 2) * size**2)
        price = (
            2 if criterion == "aic" else jnp.log(self.rows) + 2 * log_atoms * (criterion == "ebic")
        )
        atom = jax.vmap(lambda u, k: jnp.stack([u, k]).ravel())(
            self.path.atom.inputs, self.path.atom.index
        )
        is_new = _first_alike(atom) == jnp.arange(len(atom))
        used = jnp.pad(is_new.cumsum(), (1, 0)).astype(self.variance.dtype)
        variance = jnp.concatenate([self.variance[None], self.path.variance])
        return self.at((self.rows * jnp.log(variance.clip(1e-30)) + price * used).argmin())

    @property
    def terms(self) -> Array:
        """(steps, 2): each slot's inputs, ascending; (i, -1) is a main effect, (-1, -1) unused."""
        inputs = self.path.atom.inputs
        slot = jnp.arange(len(inputs))
        used = (_first_alike(inputs) == slot) & (slot < self.stop) & (self.path.step != 0)
        return jnp.where(used[:, None], jnp.where(inputs[:, 1:] < 0, inputs, jnp.sort(inputs)), -1)

    @full_precision
    def components(self, X: ArrayLike) -> Array:
        """The component in each slot at the rows of X (m, p), as (m, steps)."""
        owner = _first_alike(self.path.atom.inputs)
        return self._combine(membership(owner, len(owner), self.variance), X).T

    @full_precision
    def predict(self, X: ArrayLike) -> Array:
        """The fitted function at the rows of X (m, p), as (m,)."""
        return self.intercept + self._combine(jnp.ones_like(self.path.step)[None], X)[0]

    @full_precision
    def indices(self, X: ArrayLike, weights: ArrayLike | None = None) -> Indices:
        """Each slot's indices, with moments taken over the rows of X (m, p)."""
        parts = self.components(X)
        w = _normalised(weights, parts[:, 0])
        parts = (parts - (w @ parts)[None]) * jnp.sqrt(w)[:, None]
        return indices(parts.T @ parts, self.variance)

    def _combine(self, sums: Array, X: ArrayLike) -> Array:
        """Apply `sums` (k, steps) to the steps' contributions at the rows of X."""
        columns, atoms = jnp.asarray(X, self.variance.dtype).T, self.path.atom
        if columns.ndim != 2 or len(columns) != len(self.bases.mean):
            raise ValueError(f"X must be (m, {len(self.bases.mean)}), not {columns.T.shape}")
        steps = jnp.where(jnp.arange(len(atoms.scale)) < self.stop, self.path.step, 0)
        needed, places = jnp.arange(len(columns)), atoms.inputs
        if len(columns) > places.size:
            needed, places = places.ravel(), jnp.arange(places.size).reshape(places.shape)

        def block(x: Array) -> Array:
            features = jax.vmap(Orthonormal.__call__)(take(self.bases, needed), x)
            values = jax.vmap(lambda atom, at: atom(features, at))(atoms, places)
            return (sums * steps[None]) @ values

        m = columns.shape[1]
        return map_rows(block, _padded(columns[needed]), LONGEST_SUM)[:, :m]


def _first_alike(rows: Array) -> Array:
    return (rows[:, None] == rows[None]).all(-1).argmax(1)


def _normalised(weights: ArrayLike | None, like: Array) -> Array:
    w = jnp.ones_like(like) if weights is None else jnp.asarray(weights, like.dtype)
    return w / w.sum()


def _padded(rows: Array, mode: str = "edge") -> Array:
    """Lengthen a long last axis until it splits into even blocks."""
    n = rows.shape[-1]
    extra = bucket(n) - n if n > LONGEST_SUM else 0
    return jnp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, extra)], mode) if extra else rows


def greedy_hofd(
    X: ArrayLike,
    y: ArrayLike,
    *,
    basis: Basis = Polynomial(4),  # noqa: B008
    steps: int = 100,
    shrinkage: "ArrayLike | optax.Schedule" = 0.7,
    split: int | None = None,
    weights: ArrayLike | None = None,
    memory: int = MEMORY,
) -> GreedyFit:
    """Run the algorithm of Champion, Chastaing, Gadat and Prieur. Works under jit and vmap.

    Args:
        X: inputs, (n, p). In float32, centre columns that lie far from zero beforehand.
        y: output, (n,).
        basis: each input's L functions.
        steps: k_up, the length of the path.
        shrinkage: gamma, in (0, 1], or an optax schedule of the step count.
        split: n1: the first n1 rows build the dictionary and the others are boosted.
            By default all rows do both.
        weights: of the rows, (n,).
        memory: bytes of working memory, beside the p (L + 1) n values of the bases. Once HOGS
            outgrows it, each step recomputes HOGS tile by tile.

    >>> X = jax.random.normal(jax.random.key(0), (5000, 3))
    >>> fit = greedy_hofd(X, X[:, 0] * X[:, 2], basis=Polynomial(2), steps=20)
    >>> fit.terms[0].tolist(), round(float(fit.indices(X).S[0]), 1)
    ([0, 2], 1.0)
    """
    X, y = jnp.asarray(X, float), jnp.asarray(y, float)
    if X.ndim != 2 or not X.size or y.shape != X.shape[:1]:
        raise ValueError(f"X must be (n, p) and y (n,), with the same rows: {X.shape}, {y.shape}")
    if weights is not None and np.shape(weights) != y.shape:
        raise ValueError(f"weights must have one value for each of the {len(y)} rows")
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    if isinstance(shrinkage, numbers.Real) and not 0 < float(shrinkage) <= 1:
        raise ValueError(f"shrinkage must lie in (0, 1], not {shrinkage}")
    if split is not None and not 1 < split < len(y) - 1:
        raise ValueError(f"split must leave two or more of the {len(y)} rows on each side")
    rates = jax.vmap(shrinkage)(jnp.arange(steps)) if callable(shrinkage) else shrinkage
    rates = jnp.broadcast_to(jnp.asarray(rates, y.dtype), (steps,))
    return _compiled_fit(basis, split, memory, X, y, _normalised(weights, y), rates)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled_fit(basis: Basis, split: int | None, memory: int, *arrays: Array) -> GreedyFit:
    return few_lanes_on_cpu(partial(_fit, basis, split, memory))(*arrays)


@full_precision
def _fit(
    basis: Basis, split: int | None, memory: int, X: Array, y: Array, weights: Array, rates: Array
) -> GreedyFit:
    columns, y, weights = _padded(X.T), _padded(y), _padded(weights, "constant")
    building = boosted = weights
    if split is not None:
        building = _normalised(weights * (jnp.arange(len(y)) < split), y)
        boosted = _normalised(weights * (jnp.arange(len(y)) >= split), y)
    bases = jax.vmap(lambda x: orthonormalise(basis, x, building))(columns)
    features = jax.vmap(Orthonormal.__call__)(bases, columns)
    search, singular = dense_dictionary(
        features, building, None if split is None else boosted, memory
    )

    def subtract(residual: Array, atom: Atom, step: Array) -> tuple[Array, Array]:
        residual -= step * atom(features, atom.inputs)
        return residual, boosted @ residual**2

    intercept = boosted @ y
    centred = y - intercept
    centred -= boosted @ centred
    path = boost(lambda residual: search(boosted * residual), subtract, centred, rates)
    rows = 1 / (boosted @ boosted)
    return GreedyFit(
        bases, path, intercept, boosted @ centred**2, rows, singular, jnp.int32(len(rates))
    )
