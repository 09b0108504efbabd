"""The front door: from a table to a model."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ._data.columns import as_table
from ._data.measure import Measure
from ._data.options import seed_number, whole_number
from ._data.table import Table, make_table, read_reference
from ._results.assembly import Layout, assemble, assemble_bootstrap, reachable
from ._results.components import Bootstrap
from ._results.model import Input
from ._results.outputs import Models
from ._runtime.bootstrap import compact, run_bootstrap
from ._runtime.devices import one_blas_thread, progress_bar, run_chunks
from ._runtime.driver import Driver, Outcome
from ._runtime.planning import Pair, check_size, make_search

FEWEST_REPLICATES = 10
MOST_REPLICATES = 1_000_000


@one_blas_thread()
def fit(
    X: Any,
    y: Any,
    *,
    order: int = 2,
    reference: Any = None,
    weights: Any = None,
    bootstrap: int = 0,
    seed: int = 0,
    pairs: Iterable[Sequence[Input]] | None = None,
    exclude: Iterable[Sequence[Input]] | None = None,
    missing: str = "drop",
    infinite: str = "raise",
    progress: bool = True,
) -> Any:
    """Find which inputs and interactions drive y, however the inputs depend on each other.

    Args:
        X: inputs, (n, p): an array or a data frame. Text, boolean and categorical columns are
            categories. Dates and durations are numbers on a time axis.
        y: the output, (n,), or several, (n, k).
        order: 1 for main effects only, 2 to add pairs, 3 to add triples.
        reference: a large sample of inputs alone, (m, p), on which the components are made
            orthogonal and the indices are taken.
        weights: sampling weights of the rows, (n,).
        bootstrap: how many replicates to draw for intervals.
        seed: of the bootstrap's weights. The fit itself is not random.
        pairs: the only pairs that may interact, by name or position.
        exclude: pairs that may not.
        missing: what to do about gaps in the inputs: "drop" their rows, with a warning; "keep"
            them, so that "missing" is a value of the input; "auto", which drops them while that
            costs under 5% of the rows and keeps them otherwise; or "raise" an error.
        infinite: "raise" an error for an infinite output, or "drop" its row as a failed run.
        progress: whether a long fit shows a progress bar.

    Returns:
        A `Model`, or `Models` for several outputs.

    Raises:
        ValueError: for bad data or options, with the cause and the remedy.
        MemoryError: at once, for a job that cannot fit.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.fit(X, y).labels
    ['x1', 'x0', 'x0:x2', 'x2']
    """
    order, seed = whole_number("order", order, 1, 3), seed_number(seed)
    if bootstrap != 0:
        whole_number("bootstrap, unless it is 0,", bootstrap, FEWEST_REPLICATES, MOST_REPLICATES)
    if order == 1 and pairs is not None:
        raise ValueError("pairs cannot be given with order=1: use order=2")
    X, y = as_table(X, "X"), as_table(y, "y")
    check_size(len(X), X.shape[1], y.shape[1])
    table = make_table(X, y, weights, missing, jax.dtypes.canonicalize_dtype(float), infinite)
    measure = Measure(table.X, table.weights, table.sources)
    if reference is not None:
        reference = read_reference(table, reference, missing)
        table = replace(table, rows=replace(table.rows, reference=reference.shape[1]))
        equal = np.full(reference.shape[1], 1 / reference.shape[1], reference.dtype)
        measure = Measure(reference, equal, table.sources, is_reference=True)
    given = None if pairs is None else _pairs(table, pairs, "pairs")
    barred = set() if exclude is None else _pairs(table, exclude, "exclude")
    search = make_search(len(table.X), order, given, barred)

    driver = Driver(table, search, reference)
    outcomes = _fit_outputs(driver, bool(bootstrap), progress)
    basis = jax.device_get(driver.data.sample.basis)

    def resample(output: int, outcome: Outcome) -> Bootstrap | None:
        if outcome.candidates is None:
            return None
        candidates = compact(outcome.candidates)
        terms, atoms = candidates.terms, candidates.atoms
        layout = Layout.of(table, terms, atoms, reachable(terms, atoms), np.zeros(len(terms)))
        draws = run_bootstrap(
            driver, output, candidates, layout.entries, bootstrap, seed, bar.update
        )
        return assemble_bootstrap(table, basis, output, layout, atoms, draws, seed)

    with progress_bar("replicates", bootstrap * len(outcomes), progress and bootstrap > 0) as bar:
        models = [
            assemble(table, basis, k, found, resample(k, found), measure)
            for k, found in enumerate(outcomes)
        ]
    return models[0] if len(models) == 1 else Models(tuple(models))


def _pairs(table: Table, pairs: Iterable[Sequence[Input]], option: str) -> set[Pair]:
    """The pairs as the table's inputs, less those that hold a constant or two copies."""
    found = set()
    for pair in pairs:
        columns = set(map(table.encoding.position, pair)) if np.shape(pair) == (2,) else set()
        if len(columns) != 2:
            raise ValueError(
                f"{option} must be a list of pairs of different inputs, but holds {pair!r}"
            )
        i, j = sorted(table.inputs[list(columns)].tolist())
        if 0 <= i < j:
            found.add((i, j))
    return found


def _fit_outputs(driver: Driver, doubts: bool, progress: bool) -> list[Outcome]:
    count, lanes = len(driver.Y), driver.lanes
    if count == 1:
        with progress_bar("rounds of boosting", None, progress) as bar:
            return driver.fit(np.arange(1), doubts, bar.update)
    chunks = np.arange(count + -count % lanes).clip(max=count - 1).reshape(-1, lanes)
    found = run_chunks(lambda outputs: driver.fit(outputs, doubts, lambda: None), list(chunks))
    with progress_bar("outputs", count, progress) as bar:
        outcomes = []
        for outcome in itertools.islice(itertools.chain.from_iterable(found), count):
            outcomes.append(outcome)
            bar.update()
    return outcomes
