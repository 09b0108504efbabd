"""A whole Monte Carlo study in one call: sampled and fitted on the devices, in chunks."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .._data.options import seed_number, whole_number
from .._runtime.devices import one_blas_thread, progress_bar
from ..core.bases.families import Basis
from .checkpoint import Checkpoint
from .grid import Cell, make_grid
from .running import Chunk, run_cell
from .study import Study
from .tabulation import tabulate

SECONDS_BETWEEN_SAVES = 2
FEWEST_REPLICATES, MOST_REPLICATES = 10, 10_000
# An older checkpoint resumes if most of so many of its fits come out within this summed error.
FITS_COMPARED, ROUNDING = 8, 1e-3


@one_blas_thread()
def replicate(
    problem: Any,
    *,
    n: int | Sequence[int] | None = None,
    replications: int | None = None,
    seed: int = 0,
    method: str | Sequence[str] | Mapping[str, Mapping[str, Any]] = "default",
    bootstrap: int = 0,
    level: float = 0.95,
    reference: Any = None,
    order: int = 2,
    basis: Basis | None = None,
    steps: int | None = None,
    shrinkage: Any = None,
    stop: str | None = None,
    split: int | None = None,
    truth: Mapping[Any, Any] | None = None,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> Study:
    """Sample and fit problems many times, vmapped, on every device.

    `problem`, `n`, `method` and `shrinkage` may be lists, and every combination is run.

    Args:
        problem: an entry of `jhofd.problems`; a JAX function from a key to X (n, p) and y (n,);
            or stacked arrays X (replications, n, p) and y (replications, n). Several are given
            as a list, or as a dictionary by name.
        n: rows in each sample of a `jhofd.problems` entry.
        replications: how many samples to draw.
        seed: replication r draws from `jax.random.fold_in(jax.random.key(seed), r)`.
        method: "default" for the estimator of `fit`, or "published" for `core.greedy_hofd`.
            A dictionary gives each name its own `method` and options, from `order` to `split`.
        bootstrap: how many replicates each replication draws for its intervals.
        level: of those intervals.
        reference: inputs alone, as in `fit`: a number of rows that each replication draws from
            the problem, or the rows or `Law` that all share.
        order: of the default estimator.
        basis, steps, shrinkage, split: of the published algorithm, as in `core.greedy_hofd`.
        stop: "aic", "bic" or "ebic", to stop the published algorithm before `steps`.
        truth: exact indices by term or label, if the problem does not carry them. For several
            problems, a dictionary of these by the problem's name.
        checkpoint: a folder in which to keep finished chunks, and from which to resume.
        progress: whether a long study shows a progress bar.

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
    >>> list(study.table)
    ['replication', 'term', 'S', 'structural', 'correlative']
    """
    if bootstrap != 0:
        whole_number("bootstrap, unless it is 0,", bootstrap, FEWEST_REPLICATES, MOST_REPLICATES)
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    bootstrap, level = int(bootstrap), float(level)
    options = {"order": order, "basis": basis, "steps": steps, "shrinkage": shrinkage}
    options |= {"stop": stop, "split": split}
    sampling = {"replications": replications, "seed": seed_number(seed), "reference": reference}
    cells = make_grid(problem, n, method, options, truth, **sampling)
    starts = np.cumsum([0, *(cell.source.replications for cell in cells)])

    def run(fits: np.ndarray) -> Iterator[Chunk]:
        """Fits are numbered through the grid, cell after cell."""
        for cell, start, end in zip(cells, starts, starts[1:]):
            waiting = fits[(start <= fits) & (fits < end)] - start
            yield from run_cell(cell, waiting, start, bootstrap, level)

    chunks: list[Chunk] = []
    folder = None if checkpoint is None else Checkpoint(checkpoint)
    if folder:
        identities = [_identity(cell, bootstrap, level) for cell in cells]
        bases = [getattr(cell.method, "basis", None) for cell in cells]
        chunks = folder.resume(identities, bases, lambda saved: _reproduces(run, saved))
    finished = np.concatenate([np.zeros(0, int), *(chunk.fits for chunk in chunks)])
    waiting = np.setdiff1d(np.arange(starts[-1]), finished, assume_unique=True)
    with progress_bar("replications", len(waiting), progress) as bar:
        for chunk in _every_few_seconds(run(waiting), bar.update):
            chunks.append(chunk)
            if folder:
                folder.write(chunk)
    return tabulate(cells, starts, Chunk.join(chunks), intervals=bootstrap > 0)


def _identity(cell: Cell, bootstrap: int, level: float) -> dict[str, Any]:
    """Everything that a cell's results depend on."""
    settings = {"precision": str(jax.dtypes.canonicalize_dtype(float)), "bootstrap": bootstrap}
    settings |= {"level": level} if bootstrap else {}
    return settings | cell.source.identity() | cell.method.identity(cell.source, cell.argument)


def _reproduces(run: Callable[[np.ndarray], Iterator[Chunk]], saved: Chunk) -> bool:
    """Whether saved fits come out the same today. Rounding alone can turn one's greedy path."""
    fits = np.sort(saved.fits)[:FITS_COMPARED]
    today, errors = Chunk.join(list(run(fits))), []
    for fit in fits:
        old, new = (
            dict(zip(map(tuple, part.terms), part.S))
            for part in (saved.between(fit, fit + 1), today.between(fit, fit + 1))
        )
        errors.append(sum(abs(old.get(u, 0) - new.get(u, 0)) for u in old | new))
    return bool(np.median(errors) < ROUNDING)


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
