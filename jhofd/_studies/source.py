"""Where a study's samples come from: a JAX sampler, or stacked arrays."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from .._data.options import whole_number
from .._data.rows import FEWEST_ROWS
from .._runtime.devices import place
from .._runtime.planning import check_size
from .._runtime.programs import Program
from ..problems import Problem
from .trials import Fresh, Samples, Stream, key_of, shared_out

Sampler = Callable[[Array], tuple[Array, Array]]

MOST_REPLICATIONS = 10_000_000
MOST_ROWS = 2**31 - 1
# Each replication is scored on one block of fresh rows, so its standard error counts their noise.
FRESH_ROWS, FRESH_BLOCKS, FRESH_CELLS = 1024, 32, 1 << 24
ROWS_FROM_A_LAW = 1 << 14


@partial(Program, static=2)
def _draw(sampler: Sampler, mesh: Mesh | None, numbers: Array, seed: Array) -> tuple[Array, Array]:
    """A program of its own, so that the fits' program holds nothing of the user's, and is kept."""

    def one(number: Array, seed: Array) -> tuple[Array, Array]:
        X, y = sampler(key_of(seed, number))
        return jax.numpy.asarray(X, float), jax.numpy.asarray(y, float)

    return shared_out(jax.vmap(one, (0, None)), mesh)(numbers, seed)


def fingerprint(columns: np.ndarray) -> list[float]:
    """A few sums that stand for an array (rows, ...), and that rounding hardly changes."""
    waves = np.cos(np.outer(np.arange(8), np.arange(len(columns))))
    return (waves @ columns).ravel().tolist()


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


@dataclass(frozen=True)
class Source:
    """One problem at one size: a sampler, or else stacked arrays."""

    sampler: Sampler | None
    arrays: tuple[np.ndarray, np.ndarray] | None
    problem: Problem | None
    n: int
    p: int
    replications: int
    seed: int
    reference: np.ndarray | int = 0
    """Rows that every replication shares, or how many each one draws."""

    @property
    def names(self) -> Sequence[str]:
        """Of the inputs."""
        return self.problem.names if self.problem else [f"x{i}" for i in range(self.p)]

    @property
    def reference_rows(self) -> int:
        """How many rows a replication's reference has."""
        return self.reference if isinstance(self.reference, int) else len(self.reference)

    def _drawn(self, sampler: Sampler, numbers: np.ndarray, mesh: Mesh | None = None) -> Any:
        return _draw(sampler, mesh, numbers.astype(np.uint32), np.uint32(self.seed))

    def _one(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        assert self.sampler
        X, y = self._drawn(self.sampler, np.array([number]))
        return np.asarray(X, float)[0], np.asarray(y, float)[0]

    def samples(self, numbers: np.ndarray, mesh: Mesh | None) -> Samples:
        """The replications with these numbers."""
        reference = None
        if self.problem and isinstance(self.reference, int) and self.reference:
            larger = _sampler(self.problem, self.reference)
            reference = self._drawn(larger, Stream.REFERENCE + numbers, mesh)[0]
        if self.sampler:
            X, y = self._drawn(self.sampler, numbers, mesh)
        else:
            X, y = (stack[numbers] for stack in self.arrays or ())
            shared = X if isinstance(self.reference, int) else self.reference
            X, y = place((_standard(X, shared), _standard(y[..., None])[..., 0]), mesh)
        return Samples(X, y, reference, numbers.astype(np.uint32))

    def shared_reference(self) -> np.ndarray | None:
        """The reference that every replication uses, in the samples' units."""
        if isinstance(self.reference, int):
            return None
        return self.reference.astype(_float()) if self.sampler else _standard(self.reference)

    def first_inputs(self) -> np.ndarray:
        """X of the first replication, as its fit is given it."""
        return (
            self._one(0)[0] if self.sampler else np.asarray(self.samples(np.arange(1), None).X[0])
        )

    @functools.cached_property
    def fresh(self) -> Fresh | None:
        """Rows that no fit sees. Stacked arrays have none."""
        if self.sampler is None:
            return None
        blocks = min(FRESH_BLOCKS, max(1, FRESH_CELLS // (FRESH_ROWS * self.p)))
        draws = range(Stream.FRESH, Stream.FRESH + -(-blocks * FRESH_ROWS // self.n))
        X, y = map(np.concatenate, zip(*map(self._one, draws)))
        usable = np.flatnonzero(np.isfinite(X).all(1) & np.isfinite(y))
        rows = np.resize(np.random.default_rng(0).permutation(usable), blocks * FRESH_ROWS)
        X, y, exact = X[rows], y[rows], self.problem and self.problem.components
        return Fresh.of(X, y, exact(X) if exact else None, blocks, _float())

    def identity(self) -> dict[str, Any]:
        """What a checkpoint knows the samples by. A sampler is known by its first draw."""
        shared = self.reference if isinstance(self.reference, int) else _digest(self.reference)
        settings = {"n": self.n, "p": self.p, "replications": self.replications, "seed": self.seed}
        if self.arrays:
            return settings | {"problem": list(map(_digest, self.arrays)), "reference": shared}
        X, y = self._one(0)
        with np.errstate(all="ignore"):
            inputs = (X / X.std(0).clip(1e-300)).sum(1)
            probe = [*fingerprint(y / y.std()), *fingerprint(inputs), float(np.log(y.std()))]
        return settings | {"problem": probe, "reference": shared}


def _float() -> Any:
    return jax.dtypes.canonicalize_dtype(float)


def _standard(rows: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Centre and scale columns (..., rows, p) in float64, so that an offset costs no digits."""
    like = np.asarray(rows if like is None else like, float)
    with np.errstate(invalid="ignore"):
        centre = np.median(like, -2, keepdims=True)
        scale = abs(like - centre).max(-2, keepdims=True)
        return ((rows - centre) / np.where(scale > 0, scale, 1)).astype(_float())


@functools.lru_cache(maxsize=32)
def _sampler(problem: Problem, n: int) -> Sampler:
    """The same function for the same problem, so that its program is reused."""
    return lambda key: problem.sample(key, n)


@functools.lru_cache(maxsize=32)
def _sample_shapes(sampler: Sampler) -> list[tuple[int, ...]]:
    """The shapes of one draw, from a sampler whose randomness all comes from its key."""
    key = jax.eval_shape(jax.random.key, 0)
    try:
        first, second = (jax.jit(lambda key: sampler(key)).lower(key) for _ in range(2))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            "the sampler must be a JAX function: give other samples as stacked arrays (X, y)"
        ) from error
    if first.as_text() != second.as_text():
        raise ValueError(
            "the sampler draws numbers that do not come from its key, and these would be the same "
            "in every replication: draw them with jax.random, or give stacked arrays (X, y)"
        )
    return [part.shape for part in jax.tree.leaves(first.out_info)]


def make_source(
    given: Any, n: int | None, replications: int | None, seed: int, reference: Any
) -> Source:
    """Check a problem, a sampler or stacked arrays against the sizes asked for."""
    sampler = arrays = None
    problem = given if isinstance(given, Problem) else None
    if inspect.isfunction(given) and given.__module__.startswith("jhofd.problems"):
        raise ValueError(f"problem must be called first: pass problems.{given.__name__}()")
    if problem:
        given = _sampler(problem, whole_number("n", n, FEWEST_ROWS, MOST_ROWS))
    if callable(given):
        sampler = given
        count = whole_number("replications", replications, 1, MOST_REPLICATIONS)
        shapes = [(count, *shape) for shape in _sample_shapes(sampler)]
    elif isinstance(given, Sequence) and len(given) == 2:
        arrays = np.asarray(given[0]), np.asarray(given[1])
        shapes = [part.shape for part in arrays]
    else:
        raise ValueError(
            "problem must be a Problem, a function from a key to (X, y), or stacked (X, y)"
        )
    if len(shapes) != 2 or len(shapes[0]) != 3 or shapes[0][:2] != shapes[1] or 0 in shapes[0]:
        raise ValueError(
            f"each replication needs X (n, p) and y (n,), but the stacked shapes are {shapes}"
        )
    count, rows, p = shapes[0]
    for name, asked, found in [("n", n, rows), ("replications", replications, count)]:
        if asked not in (None, found):
            raise ValueError(f"{name} is {asked}, but the problem gives {found}: leave {name} out")
    check_size(whole_number("the number of rows", rows, FEWEST_ROWS, MOST_ROWS), p)
    source = Source(sampler, arrays, problem, rows, p, count, seed)
    if sampler:
        _check_key_is_used(source)
    if reference is not None:
        source = replace(source, reference=_read_reference(reference, source))
        check_size(rows + source.reference_rows, p)
    return source


def _check_key_is_used(source: Source) -> None:
    if all(map(np.array_equal, source._one(0), source._one(1))):
        raise ValueError(
            "the sampler ignores its key, so every replication would be the same: draw with "
            "jax.random from that key, or give stacked arrays (X, y)"
        )


def _read_reference(reference: Any, source: Source) -> np.ndarray | int:
    """A number of rows to draw, or the rows of an array, a data frame or a law."""
    if isinstance(reference, Integral):
        if source.problem is None:
            raise ValueError("only a Problem can draw a reference: give the reference's rows")
        return whole_number("reference", reference, FEWEST_ROWS, MOST_ROWS)
    named = source.problem is not None
    if hasattr(reference, "matched"):
        reference = reference.matched(source.names, named).sample(ROWS_FROM_A_LAW)
    if set(source.names) <= set(getattr(reference, "columns", ())):
        reference = reference[list(source.names)]
    message = (
        f"reference must be a number of rows, a Law, or at least {FEWEST_ROWS} rows "
        f"of {source.p} finite numbers"
    )
    try:
        rows = np.array(reference, float)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if rows.shape[1:] != (source.p,) or len(rows) < FEWEST_ROWS or not np.isfinite(rows).all():
        raise ValueError(message)
    return rows
