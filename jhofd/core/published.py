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

from .arrays import full_precision, pytree
from .bases.families import Basis, Polynomial, orthonormalise
from .bases.splines import SmoothBasis
from .blocks import few_lanes_on_cpu, pad_rows
from .boosting import Path, boost
from .dictionary.dense import Atom, dense_dictionary
from .expansion import Expansion
from .fitted import Fit, check_shapes, normalised

if TYPE_CHECKING:
    import optax

MEMORY = 1 << 30
CRITERIA = ("aic", "bic", "ebic")


@pytree
class GreedyFit(Fit):
    """The result of `greedy_hofd`. Each step has a slot; a term uses that of its first step."""

    bases: SmoothBasis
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
        p, size = self.bases.log_frequency[:, 1:].shape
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

    @property
    def expansion(self) -> Expansion:
        """Each step's product, and the functions of its two inputs that HOGS took from it."""
        atoms, (steps, _, count) = self.path.atom, self.path.atom.lower.shape
        weight = jnp.where(jnp.arange(steps) < self.stop, self.path.step, 0) * atoms.scale
        lower = -atoms.lower[:, :, 1:].reshape(steps, -1)
        alone = np.kron(np.eye(2, dtype=np.int32), np.arange(1, count, dtype=np.int32)[:, None])
        index = jnp.concatenate([atoms.index[:, None], np.tile(alone, (steps, 1, 1))], 1)
        owner = _first_alike(atoms.inputs)
        return Expansion(
            basis=self.bases,
            inputs=atoms.inputs.clip(0).repeat(index.shape[1], 0),
            index=index.reshape(-1, 2),
            owner=owner.repeat(index.shape[1]),
            coefficients=(
                weight[:, None] * jnp.pad(lower, ((0, 0), (1, 0)), constant_values=1)
            ).ravel(),
            offsets=jnp.zeros_like(weight).at[owner].add(weight * atoms.lower[:, 0, 0]),
        )


def _first_alike(rows: Array) -> Array:
    return (rows[:, None] == rows[None]).all(-1).argmax(1)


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
    X, y = check_shapes(X, y, weights=weights)
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    if isinstance(shrinkage, numbers.Real) and not 0 < float(shrinkage) <= 1:
        raise ValueError(f"shrinkage must lie in (0, 1], not {shrinkage}")
    if split is not None and not 1 < split < len(y) - 1:
        raise ValueError(f"split must leave two or more of the {len(y)} rows on each side")
    rates = jax.vmap(shrinkage)(jnp.arange(steps)) if callable(shrinkage) else shrinkage
    rates = jnp.broadcast_to(jnp.asarray(rates, y.dtype), (steps,))
    return _compiled_fit(basis, split, memory, X, y, normalised(weights, y), rates)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled_fit(basis: Basis, split: int | None, memory: int, *arrays: Array) -> GreedyFit:
    return few_lanes_on_cpu(partial(_fit, basis, split, memory))(*arrays)


@full_precision
def _fit(
    basis: Basis, split: int | None, memory: int, X: Array, y: Array, weights: Array, rates: Array
) -> GreedyFit:
    columns, y, weights = pad_rows(X.T), pad_rows(y), pad_rows(weights, "constant")
    building = boosted = weights
    if split is not None:
        building = normalised(weights * (jnp.arange(len(y)) < split), y)
        boosted = normalised(weights * (jnp.arange(len(y)) >= split), y)
    bases = jax.vmap(lambda x: orthonormalise(basis, x, building))(columns)
    features = jax.vmap(SmoothBasis.__call__)(bases, columns)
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
