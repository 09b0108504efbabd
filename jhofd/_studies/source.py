"""Where a study's samples come from: a JAX sampler, or stacked arrays."""

import functools
import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .._data.options import whole_number
from .._data.rows import FEWEST_ROWS
from .._runtime.planning import check_size
from ..problems import Problem
from .trials import Sampler, replication_key

MOST_REPLICATIONS = 10_000_000


@dataclass(frozen=True)
class Source:
    """A sampler, or else stacked arrays."""

    sampler: Sampler | None
    arrays: tuple[np.ndarray, np.ndarray] | None
    n: int
    p: int
    replications: int
    seed: int

    def draws(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `run_trials` needs for the replications with these numbers."""
        if self.arrays is None:
            return np.full(len(numbers), self.seed, np.uint32), numbers.astype(np.uint32)
        # Centred in float64, so that an offset costs float32 no digits.
        X, y = (np.asarray(stack[numbers], float) for stack in self.arrays)
        dtype = jax.dtypes.canonicalize_dtype(float)
        with np.errstate(invalid="ignore"):
            X, y = (a - np.median(a, 1, keepdims=True) for a in (X, y))
            X, y = ((a / abs(a).max(1, keepdims=True).clip(1e-300)).astype(dtype) for a in (X, y))
        return X, y

    def identity(self) -> tuple[dict[str, Any], list[float]]:
        """Settings that must match exactly, and a probe of the sampler's first draw."""
        settings: dict[str, Any] = {
            "n": self.n,
            "p": self.p,
            "replications": self.replications,
            "seed": self.seed,
        }
        if self.sampler is None:
            digests = [
                hashlib.sha256(np.ascontiguousarray(a).data).hexdigest() for a in self.arrays or ()
            ]
            return settings | {"problem": digests}, []
        X, y = (np.asarray(a, float) for a in self.sampler(replication_key(self.seed, 0)))
        waves = np.cos(np.outer(np.arange(8), np.arange(self.n)))
        return settings, [
            *(waves @ y / y.std()),
            *(waves @ (X / X.std(0).clip(1e-300)).sum(1)),
            np.log(y.std()),
        ]


@functools.lru_cache(maxsize=32)
def _sampler(problem: Problem, n: int) -> Sampler:
    """The same function for the same problem, so that its program is reused."""
    return lambda key: problem.sample(key, n)


def make_source(problem: Any, n: int | None, replications: int | None, seed: int) -> Source:
    """Check a problem, a sampler or stacked arrays against the sizes asked for."""
    sampler = arrays = None
    if getattr(problem, "__module__", "") == Problem.__module__ and inspect.isfunction(problem):
        raise ValueError(f"problem must be called first: pass problems.{problem.__name__}()")
    if isinstance(problem, Problem):
        problem = _sampler(problem, whole_number("n", n, FEWEST_ROWS, 2**31 - 1))
    if callable(problem):
        sampler = problem
        count = whole_number("replications", replications, 1, MOST_REPLICATIONS)
        shapes = [(count, *part.shape) for part in jax.eval_shape(problem, jax.random.key(0))]
    elif isinstance(problem, Sequence) and len(problem) == 2:
        arrays = np.asarray(problem[0]), np.asarray(problem[1])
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
    check_size(whole_number("the number of rows", rows, FEWEST_ROWS, 2**31 - 1), p)
    return Source(sampler, arrays, rows, p, count, seed)
