"""A whole Monte Carlo study in one call: sampled and fitted on the devices, in chunks."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from .._data.options import one_of, seed_number, whole_number
from .._runtime.devices import (
    block_budget,
    chunk_sizes,
    one_blas_thread,
    place,
    progress_bar,
    run_chunks,
    shared_mesh,
)
from .._runtime.planning import FIRST_CAPACITY, with_room
from ..core import Capacity
from ..core.bases.families import Basis, Polynomial
from ..core.published import CRITERIA
from ..problems import Problem
from .checkpoint import Checkpoint, Chunk
from .source import Source, make_source
from .study import Study, read_truth, tabulate
from .trials import Default, Found, Published, Sampler, run_trials

SECONDS_BETWEEN_SAVES = 2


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
    truth: Mapping[Any, float] | None = None,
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
        truth: exact indices by term or label, if the problem does not carry them.
        checkpoint: a folder in which to keep finished chunks, and from which to resume.
        progress: whether a long study shows a progress bar.

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
    >>> list(study.table)
    ['replication', 'term', 'S', 'structural', 'correlative']
    """
    one_of("method", method, ("default", "published"))
    source = make_source(problem, n, replications, seed_number(seed))
    names = problem.names if isinstance(problem, Problem) else [f"x{i}" for i in range(source.p)]
    if truth is None and isinstance(problem, Problem):
        truth = problem.indices
    exact = None if truth is None else read_truth(truth, names)
    options = {"basis": basis, "steps": steps, "shrinkage": shrinkage, "stop": stop, "split": split}
    fitter: Published | Default
    if method == "default":
        if given := [name for name, value in options.items() if value is not None]:
            raise ValueError(
                f"{given[0]} belongs to the published algorithm: pass method='published'"
            )
        fitter = Default(whole_number("order", order, 1, 3), FIRST_CAPACITY)
        arguments: list[Any] = [None]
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

    sweep = np.asarray(shrinkage, float) if np.ndim(shrinkage) else None
    return tabulate(Chunk.join(chunks), source.replications, names, exact, sweep)


def _run(
    fitter: Published | Default, source: Source, arguments: list, waiting: np.ndarray
) -> Iterator[Chunk]:
    """Run the waiting fits; fit k is replication k % R under argument k // R."""
    mesh, count = shared_mesh(), source.replications
    at_once, per_call = chunk_sizes(
        count,
        fitter.elements(source.n, source.p),
        block_budget(),
        mesh,
        loops=isinstance(fitter, Default),
    )

    def run(fits: np.ndarray, capacity: Capacity) -> tuple[Chunk, Capacity]:
        draws = source.draws(np.resize(fits % count, per_call))
        given = place((draws, arguments[fits[0] // count]), mesh)

        def attempt(capacity: Capacity) -> tuple[Found, np.ndarray]:
            sized = replace(fitter, capacity=capacity) if isinstance(fitter, Default) else fitter
            found = jax.device_get(run_trials(sized, source.sampler, at_once, mesh, *given))
            return Found(*(field[: len(fits)] for field in found)), found.needed

        found, capacity = with_room(attempt, capacity)
        row, slot = np.nonzero((found.terms[..., 0] >= 0) & found.sound[:, None])
        chunk = Chunk(
            fits,
            ~found.sound,
            fits[row],
            found.terms[row, slot],
            found.S[row, slot],
            found.structural[row, slot],
        )
        return chunk, capacity

    if not len(waiting):
        return
    # Capacity changes the rounding, so it is set by the same fits whether or not a study resumes.
    first = np.arange(min(per_call, count))
    chunk, capacity = run(first, getattr(fitter, "capacity", Capacity(0, 0, 0)))
    if np.array_equal(first, waiting[: len(first)]):
        waiting = waiting[len(first) :]
        yield chunk
    settings = np.split(waiting, np.searchsorted(waiting, count * np.arange(1, len(arguments))))
    chunks = [fits[k : k + per_call] for fits in settings for k in range(0, len(fits), per_call)]
    yield from run_chunks(lambda fits: run(fits, capacity)[0], chunks)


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
