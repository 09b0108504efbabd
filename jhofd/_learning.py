"""Whether there are enough runs: the fit of fewer and fewer of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ._data.columns import as_table
from ._data.options import whole_number
from ._data.rows import FEWEST_ROWS
from ._fit import fit

SHARES = (0.35, 0.5, 0.7, 1.0)
INDICES = ("first", "total", "shapley")


def learning_curve(
    X: Any,
    y: Any,
    sizes: Iterable[int] | None = None,
    *,
    above: float | None = None,
    below: float | None = None,
    level: float = 0.95,
    bootstrap: int = 100,
    **options: Any,
) -> pd.DataFrame:
    """How the intervals shrink as runs are added: a row for each number of runs, n.

    Each row is a fit to a random subset that holds the smaller ones. It has the fit's `r2`, the
    widest interval of each index (`first_width` and so on), and the largest `change` in any index
    from there to the last row.

    Args:
        X: inputs, as for `fit`.
        y: one output.
        sizes: the numbers of runs; by default four, from about a third of them to all.
        above: a limit. The indices are then the event's, and its `probability`, `low` and `high`
            are added.
        below: likewise.
        level: of the intervals.
        bootstrap: how many replicates each fit draws.
        **options: for `fit`, such as `reference`.
    """
    X, y = as_table(X, "X"), as_table(y, "y")
    rows = {"X": X, "y": y} | {
        name: as_table(options.pop(name), name)
        for name in ("weights", "clusters")
        if options.get(name) is not None
    }
    n = len(X)
    if y.shape[1] != 1 or any(len(table) != n for table in rows.values()):
        raise ValueError(f"y must be one column, with a value for each of the {n} rows of X")
    if not bootstrap:
        raise ValueError("a learning curve shows intervals, so bootstrap cannot be 0")
    sizes = [max(FEWEST_ROWS, round(share * n)) for share in SHARES] if sizes is None else sizes
    sizes = sorted({whole_number("each size", size, FEWEST_ROWS, n) for size in sizes})
    if not sizes:
        raise ValueError("sizes must hold at least one number of runs")
    event = {} if above is None and below is None else {"above": above, "below": below}
    order, found, estimates = np.random.default_rng(0).permutation(n), [], []
    for size in sizes:
        some: dict[str, Any] = {
            name: table.take(np.sort(order[:size]), axis=0) for name, table in rows.items()
        }
        model = fit(bootstrap=bootstrap, **options | some)
        table, row = model.sensitivity(level, **event), {"r2": model.r2}
        row |= {f"{k}_width": (table[f"{k}_high"] - table[f"{k}_low"]).max() for k in INDICES}
        if event:
            chance = model.probability(level=level, **event)
            row |= {"probability": chance.estimate, "low": chance.low, "high": chance.high}
        found.append(row)
        estimates.append(table[list(INDICES)].to_numpy())
    change = abs(np.array(estimates) - estimates[-1]).max((1, 2))
    return pd.DataFrame(found, pd.Index(sizes, name="n")).assign(change=change)
