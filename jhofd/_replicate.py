"""A whole Monte Carlo study in one call: sampled and fitted on the devices, in chunks."""

import functools
import hashlib
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from ._checkpoint import Checkpoint, Chunk
from ._devices import (
    block_budget,
    chunk_sizes,
    one_blas_thread,
    place,
    progress_bar,
    run_chunks,
    shared_mesh,
)
from ._options import one_of, seed_number, whole_number
from ._planning import check_size, first_capacity, make_plan, make_search, with_room
from ._study import Study
from ._surrogate import Term
from ._table import FEWEST_ROWS
from ._trials import Default, Found, Published, Sampler, replication_key, run_trials
from .core.bases import Basis, Polynomial
from .core.greedy import CRITERIA
from .core.plan import Capacity
from .problems import Problem

MOST_REPLICATIONS = 10_000_000
SECONDS_BETWEEN_SAVES = 2


@dataclass(frozen=True)
class _Source:
    """Where the samples come from: a sampler, or else stacked arrays."""

    sampler: Sampler | None
    arrays: tuple[np.ndarray, np.ndarray] | None
    n: int
    p: int
    replications: int
    seed: int

    def draws(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
                hashlib.sha256(np.ascontiguousarray(a)).hexdigest() for a in self.arrays or ()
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


def _source(problem: Any, n: int | None, replications: int | None, seed: int) -> _Source:
    sampler = arrays = None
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
    return _Source(sampler, arrays, rows, p, count, seed)


def _rates(shrinkage: Any, steps: int) -> list[np.ndarray]:
    """The shrinkage at each step, for each setting of a sweep."""
    if callable(shrinkage):
        rates = np.asarray(jax.vmap(shrinkage)(np.arange(steps)), float)[None]
    else:
        rates = np.asarray(shrinkage, float).reshape(-1, 1).repeat(steps, 1)
    if not len(rates) or not (rates[:, 0] > 0).all() or not (0 <= rates.min() <= rates.max() <= 1):
        raise ValueError(f"shrinkage must lie in (0, 1], not {shrinkage!r}")
    if len(np.unique(rates, axis=0)) < len(rates):
        raise ValueError(f"shrinkage lists a value twice: {shrinkage!r}")
    return list(rates)


@one_blas_thread()
def replicate(
    problem: Problem | Sampler | tuple[Any, Any],
    *,
    n: int | None = None,
    replications: int | None = None,
    seed: int = 0,
    method: str = "default",
    order: int = 2,
    basis: Basis | None = None,
    steps: int | None = None,
    shrinkage: Any = None,
    stop: str | None = None,
    split: int | None = None,
    truth: Mapping[Term, float] | None = None,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> Study:
    """Sample and fit a problem many times, vmapped, on every device.

    Args:
        problem: an entry of `jhofd.problems`; a JAX function from a key to X (n, p) and y (n,);
            or stacked arrays X (replications, n, p) and y (replications, n).
        n: rows in each sample of a `jhofd.problems` entry.
        replications: how many samples to draw.
        seed: replication r draws from `jax.random.fold_in(jax.random.key(seed), r)`.
        method: "default" for the estimator of `fit`, or "published" for `core.greedy_hofd`.
        order: of the default estimator.
        basis, steps, shrinkage, split: of the published algorithm, as in `core.greedy_hofd`.
            A list of shrinkages runs each on the same samples.
        stop: "aic", "bic" or "ebic", to stop the published algorithm before `steps`.
        truth: exact indices by term, if the problem does not carry them.
        checkpoint: a folder in which to keep finished chunks, and from which to resume.
        progress: whether a long study shows a progress bar.

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
    >>> list(study.table)
    ['replication', 'term', 'S', 'structural', 'correlative']
    """
    one_of("method", method, ("default", "published"))
    source = _source(problem, n, replications, seed_number(seed))
    options = {"basis": basis, "steps": steps, "shrinkage": shrinkage, "stop": stop, "split": split}
    fitter: Published | Default
    if method == "default":
        if given := [name for name, value in options.items() if value is not None]:
            raise ValueError(
                f"{given[0]} belongs to the published algorithm: pass method='published'"
            )
        search = make_search(source.p, whole_number("order", order, 1, 3))
        fitter = Default(
            make_plan(source.n, np.zeros(source.p, int), search), first_capacity(source.n)
        )
        arguments: list[Any] = [search]
        settings: dict[str, Any] = {"order": order}
    else:
        whole_number("order, for the published algorithm,", order, 2, 2)
        one_of("stop", stop, (None, *CRITERIA))
        steps = whole_number("steps", 100 if steps is None else steps, 1, 100_000)
        fitter = Published(basis or Polynomial(4), steps, stop, split)
        arguments = _rates(0.7 if shrinkage is None else shrinkage, steps)
        rates = np.round(arguments, 6).tolist()
        settings = options | {
            "basis": repr(fitter.basis).split(" at 0x")[0],
            "steps": steps,
            "shrinkage": rates,
        }

    folder = None
    if checkpoint is not None:
        identity, probe = source.identity()
        precision = str(jax.dtypes.canonicalize_dtype(float))
        folder = Checkpoint(
            checkpoint, {"method": method, "precision": precision} | identity | settings, probe
        )
    chunks = folder.read() if folder else []
    finished = np.concatenate([np.zeros(0, int), *(chunk.fits for chunk in chunks)])
    waiting = np.setdiff1d(
        np.arange(len(arguments) * source.replications), finished, assume_unique=True
    )
    with progress_bar("replications", len(waiting), progress) as bar:
        for chunk in _every_few_seconds(_run(fitter, source, arguments, waiting), bar.update):
            chunks.append(chunk)
            if folder:
                folder.write(chunk)

    names = problem.names if isinstance(problem, Problem) else [f"x{i}" for i in range(source.p)]
    if truth is None and isinstance(problem, Problem):
        truth = problem.indices
    sweep = np.asarray(shrinkage, float) if np.ndim(shrinkage) else None
    return _study(Chunk.join(chunks), source.replications, names, truth, sweep)


def _run(
    fitter: Published | Default, source: _Source, arguments: list, waiting: np.ndarray
) -> Iterator[Chunk]:
    """Run the waiting fits; fit k is replication k % R under argument k // R."""
    mesh, count = shared_mesh(), source.replications
    reached = [getattr(fitter, "capacity", Capacity(0, 0, 0))]
    at_once, per_call = chunk_sizes(
        count,
        fitter.elements(source.n, source.p),
        block_budget(),
        mesh,
        loops=isinstance(fitter, Default),
    )

    def run(fits: np.ndarray) -> Chunk:
        draws = source.draws(np.resize(fits % count, per_call))
        given = place((draws, arguments[fits[0] // count]), mesh)

        def attempt(capacity: Capacity) -> tuple[Found, np.ndarray]:
            sized = replace(fitter, capacity=capacity) if isinstance(fitter, Default) else fitter
            found = jax.device_get(run_trials(sized, source.sampler, at_once, mesh, *given))
            return Found(*(field[: len(fits)] for field in found)), found.needed

        found, capacity = with_room(attempt, max(reached))
        reached.append(capacity)
        row, slot = np.nonzero((found.terms[..., 0] >= 0) & found.sound[:, None])
        return Chunk(
            fits,
            ~found.sound,
            fits[row],
            found.terms[row, slot],
            found.S[row, slot],
            found.structural[row, slot],
        )

    settings = np.split(waiting, np.searchsorted(waiting, count * np.arange(1, len(arguments))))
    return run_chunks(
        run, [fits[k : k + per_call] for fits in settings for k in range(0, len(fits), per_call)]
    )


def _every_few_seconds(chunks: Iterator[Chunk], on_progress: Any) -> Iterator[Chunk]:
    """Join quick chunks, so that a checkpoint holds few files."""
    held, since = [], time.monotonic()
    for chunk in chunks:
        held.append(chunk)
        on_progress(len(chunk.fits))
        if time.monotonic() - since > SECONDS_BETWEEN_SAVES:
            yield Chunk.join(held)
            held, since = [], time.monotonic()
    if held:
        yield Chunk.join(held)


def _study(
    done: Chunk,
    count: int,
    names: Sequence[str],
    truth: Mapping[Term, float] | None,
    sweep: np.ndarray | None,
) -> Study:
    def label(term: Sequence[int]) -> str:
        return ":".join(names[i] for i in sorted(term) if i >= 0)

    def keys(fits: np.ndarray) -> dict[str, np.ndarray]:
        return ({} if sweep is None else {"shrinkage": sweep[fits // count]}) | {
            "replication": fits % count
        }

    if done.failed.all():
        raise ValueError(
            "every replication failed: its sample has a constant y, or values that are not finite"
        )
    if done.failed.any():
        warnings.warn(
            f"{done.failed.sum()} of {len(done.fits)} fits failed and were left out", stacklevel=4
        )
    rows, runs = np.argsort(done.fit, kind="stable"), np.argsort(done.fits)
    shape = (len(names) + 1,) * done.terms.shape[1]
    codes, distinct = pd.factorize(
        np.ravel_multi_index(tuple(done.terms[rows].T + 1), shape), sort=True
    )
    labels = [label(term) for term in np.transpose(np.unravel_index(distinct, shape)) - 1]
    S, structural = done.S[rows].astype(float), done.structural[rows].astype(float)
    columns = {
        "term": pd.Categorical.from_codes(codes, labels),
        "S": S,
        "structural": structural,
        "correlative": S - structural,
    }
    return Study(
        table=pd.DataFrame(keys(done.fit[rows]) | columns),
        runs=pd.DataFrame(keys(done.fits[runs]) | {"failed": done.failed[runs]}),
        truth=None
        if truth is None
        else pd.Series({label(u): S for u, S in truth.items()}, dtype=float),
    )
