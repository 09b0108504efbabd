"""Pair the rows of a file of inputs with those of a file of outputs."""

import numpy as np
import pandas as pd

from .._data.options import warn
from .columns import labels_of
from .names import listed, resolve

# A simulator may echo its inputs with no more than the six digits of %g.
ECHO_TOLERANCE = 1e-5


def join(
    table: pd.DataFrame, outputs: pd.DataFrame, targets: list[str], file: str
) -> tuple[pd.DataFrame, list[str], str | None]:
    """The table with the targets, their names, and the column that is the rows' key, if any.

    Rows are paired by the columns that both files have, and by position if there are none.
    """
    shared = [name for name in outputs.columns if name in table]
    targets = resolve(outputs.columns, targets) or [n for n in outputs.columns if n not in shared]
    for name in targets or shared:
        if name in shared:
            raise ValueError(f"both files have a column {name!r}: rename one, or use --target")

    exact = [name for name in shared if _is_exact(table[name])]
    key = next((name for name in exact if table[name].is_unique), None)
    if len(table) == len(outputs) and all(_agree(table[name], outputs[name]) for name in shared):
        y = outputs[targets].set_axis(table.index)
    elif shared:
        enough = exact and not outputs.duplicated(exact).any()
        by = [key] if key else exact if enough else shared
        y = _by_key(table[by], outputs, file)[targets]
    else:
        raise ValueError(
            f"FILE has {len(table):,} rows but {file} has {len(outputs):,}: "
            "give one row of each for every run, or give both a column that names the runs"
        )
    return table.join(y), targets, key


def _is_exact(column: pd.Series) -> bool:
    return column.dtype.kind != "f" or not (column % 1).any()


def _agree(one: pd.Series, other: pd.Series) -> bool:
    if not _is_exact(one) and other.dtype.kind in "if":
        return np.allclose(one, other, ECHO_TOLERANCE, 0, equal_nan=True)
    return list(labels_of(one)) == list(labels_of(other))


def _by_key(keys: pd.DataFrame, outputs: pd.DataFrame, file: str) -> pd.DataFrame:
    """The outputs in the order of the keys, and missing for a run that has none."""
    names = listed(list(keys.columns))
    ours, theirs = (
        pd.MultiIndex.from_arrays([labels_of(part[name]) for name in keys])
        for part in (keys, outputs)
    )
    found = ours.isin(theirs)
    if not theirs.is_unique or 2 * found.sum() < len(found):
        fault = "most of FILE's values are not in" if theirs.is_unique else "values repeat in"
        raise ValueError(
            f"both files have {names}, but not in the same order, and {fault} {file}: give each "
            "run one row under the same key, or rename that column to pair the rows by position"
        )
    unused = (~theirs.isin(ours)).sum()
    warn(
        f"the rows of {file} were paired with FILE's by {names}"
        + f"; {(~found).sum():,} of FILE's have no partner" * (not found.all())
        + f"; {unused:,} of {file}'s have no partner" * bool(unused)
    )
    return outputs.set_axis(theirs).reindex(ours).set_axis(keys.index)
