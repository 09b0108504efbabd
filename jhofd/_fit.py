"""The front door: from a table to a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ._data.columns import as_table
from ._data.measure import Measure
from ._data.options import one_of, seed_number, whole_number
from ._data.table import Table, make_table, read_reference
from ._fitting.job import Job
from ._fitting.outputs import finished, fit_outputs
from ._results.model import Input
from ._results.outputs import Models
from ._runtime.devices import one_blas_thread, progress_bar
from ._runtime.driver import Settings
from ._runtime.planning import check_size
from .core import Basis, Config
from .core.adaptive.planning import Pair

FEWEST_LAW_POINTS = 1 << 14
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
    clusters: Any = None,
    bootstrap: int = 0,
    seed: int = 0,
    pairs: Iterable[Sequence[Input]] | None = None,
    exclude: Iterable[Sequence[Input]] | None = None,
    missing: str = "auto",
    infinite: str = "raise",
    surrogate: str = "auto",
    basis: Basis | None = None,
    config: Config = Config(),  # noqa: B008
    progress: bool = True,
    on_fit: Callable[[Any], object] | None = None,
) -> Any:
    """Find which inputs and interactions drive y, however the inputs depend on each other.

    Args:
        X: inputs, (n, p): an array or a data frame. Text, boolean and categorical columns are
            categories. Dates and durations are numbers on a time axis.
        y: the output, (n,), or several, (n, k).
        order: 1 for main effects only, 2 to add pairs, 3 to add triples.
        reference: a large sample of inputs alone, (m, p), or their `Law`, on which the
            components are made orthogonal and the indices are taken.
        weights: sampling weights of the rows, (n,).
        clusters: labels, (n,), shared by rows that depend on each other. By default they are found
            from copies, repeated points, designs and serial correlation.
        bootstrap: how many replicates to draw for intervals.
        seed: of the bootstrap's weights. The fit itself is not random.
        pairs: the only pairs that may interact, by name or position.
        exclude: pairs that may not.
        missing: what to do about gaps in the inputs: "drop" their rows, with a warning; "keep"
            them, so that "missing" is a value of the input; "auto", which drops them while that
            costs under 5% of the rows and keeps them otherwise; or "raise" an error.
        infinite: "raise" an error for an infinite output, or "drop" its row as a failed run.
        surrogate: "auto" also weighs links, transforms and kernels where they can win; "splines"
            keeps to the sparse expansion of y itself.
        basis: the functions of each numeric input, smoothest first, in place of the splines.
        config: the estimator's settings.
        progress: whether a long fit shows a progress bar.
        on_fit: called with the result, still without intervals, before a bootstrap starts.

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
    one_of("surrogate", surrogate, ("auto", "splines"))
    if not isinstance(config, Config):
        raise ValueError(f"config must be a jhofd.Config, not {config!r}")
    if basis is not None and (
        isinstance(basis, type) or not (hasattr(basis, "adapt") and hasattr(basis, "functions"))
    ):
        raise ValueError(f"basis must be one such as jhofd.Polynomial(4), not {basis!r}")
    if any(isinstance(given, jax.core.Tracer) for given in (X, y, weights, reference, clusters)):
        raise TypeError(
            "fit reads its table on the host, so it cannot run under jit, vmap or grad: "
            "use jhofd.core.adaptive_hofd, the same estimator as a pure function"
        )
    X, y = as_table(X, "X"), as_table(y, "y")
    check_size(len(X), X.shape[1], y.shape[1])
    # A law is known by its method, since importing its class would import scipy.
    law = reference if hasattr(reference, "matched") else None
    if law and law.named and isinstance(X, np.ndarray) and X.shape[1] == len(law.names):
        X = dict(zip(law.names, X.T))
    dtype = jax.dtypes.canonicalize_dtype(float)
    table = make_table(X, y, weights, missing, dtype, infinite, clusters)
    measure = Measure(table.X, table.weights, table.sources)
    if law:
        law = law.matched(table.encoding.names, table.encoding.named)
        reference = law.sample(max(FEWEST_LAW_POINTS, 1 << (table.rows.used - 1).bit_length()))
    if reference is not None:
        reference = read_reference(table, reference, missing)
        table = replace(table, rows=replace(table.rows, reference=reference.shape[1]))
        equal = np.full(reference.shape[1], 1 / reference.shape[1], dtype)
        measure = Measure(reference, equal, table.sources, is_reference=True, exact=bool(law))
    given = None if pairs is None else _pairs(table, pairs, "pairs")
    barred = set() if exclude is None else _pairs(table, exclude, "exclude")

    job = Job(table, Settings(order, given, barred, basis, config, surrogate), measure, law, seed)
    outcomes = fit_outputs(job, progress, resampled=bool(bootstrap))

    def result(job: Job) -> Any:
        models = [finished(job, k, outcome) for k, outcome in enumerate(outcomes)]
        return models[0] if len(models) == 1 else Models(tuple(models))

    if not bootstrap:
        return result(job)
    if on_fit:
        on_fit(result(job))
    with progress_bar("replicates", bootstrap * len(outcomes), progress) as bar:
        return result(job.with_bootstrap(bootstrap, bar.update))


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
