"""Which of the user's rows a fit can use, and with what weights."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .columns import Columns, read_columns

FEWEST_ROWS = 10
MISSING = ("drop", "raise")


@dataclass(frozen=True)
class Rows:
    """What became of the table's rows."""

    used: int
    effective: float
    """As many equally weighted rows would carry the same information."""
    dropped: int
    """For a missing value."""
    missing: dict[str, int]
    """Missing values by column."""
    reference: int = 0
    clusters: int = 0
    """How many independent units the rows form, or 0 if each row is one."""


def _read_weights(weights: Any) -> Columns:
    found = read_columns(weights, "weights", categorical=())
    if len(found.values) != 1:
        raise ValueError(f"weights must be one column, not {len(found.values)}")
    found = replace(found, names=found.names if found.named else ("weights",))
    if (found.values < 0).any():
        raise ValueError(
            f"weights must not be negative, as in {found.where(0, int(np.nanargmin(found.values)))}"
        )
    return found


def _check_alignment(parts: dict[str, Columns]) -> None:
    inputs = parts["X"]
    for what, part in parts.items():
        if not len(part.values):
            raise ValueError(f"{what} has no columns")
        if part.values.shape[1] != inputs.values.shape[1]:
            raise ValueError(
                f"X has {inputs.values.shape[1]} rows but {what} has {part.values.shape[1]}: "
                "give one row of each for every run"
            )
        ours, theirs = inputs.index, part.index
        if (
            ours is not None
            and theirs is not None
            and not ours.equals(theirs)
            and theirs.isin(ours).all()
        ):
            raise ValueError(
                f"X and {what} have the same row labels in another order: align them with "
                f"{what}.loc[X.index], or pass {what}.to_numpy() to match rows by position"
            )


def complete_rows(
    parts: list[Columns], missing: str, wanted: np.ndarray
) -> tuple[np.ndarray, dict[str, int]]:
    """Which of the `wanted` rows have no missing value, and the missing values by column."""
    keep = wanted.copy()
    counts: dict[str, int] = {}
    for part in parts:
        if not part.finite:
            gaps = np.isnan(part.values) & wanted
            keep &= ~gaps.any(0)
            counts |= {name: int(n) for name, n in zip(part.names, gaps.sum(1)) if n}
    if counts:
        total = wanted.sum()
        lost = f"{total - keep.sum()} of {total} rows have missing values ({by_column(counts)})"
        if missing == "raise":
            raise ValueError(f"{lost}: fill them in, or set the option missing to 'drop'")
        if 2 * keep.sum() < wanted.sum():
            raise ValueError(
                f"{lost}, which is more than half: fill them in or leave those columns out"
            )
        warnings.warn(f"{lost} and were dropped", stacklevel=6)
    return keep, counts


def by_column(counts: dict[str, int], most: int = 6) -> str:
    """The largest counts, in words."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    more = f", and more in {len(ranked) - most} other columns" * (len(ranked) > most)
    return ", ".join(f"{count} in {name}" for name, count in ranked[:most]) + more


def usable_rows(
    X: Any, y: Any, weights: Any, missing: str
) -> tuple[Columns, Columns, np.ndarray, Rows]:
    """The inputs and outputs on complete rows of positive weight, and weights that sum to one."""
    parts = {"X": read_columns(X, "X"), "y": read_columns(y, "y", categorical=())}
    if weights is not None:
        parts["weights"] = _read_weights(weights)
    inputs, outputs = parts["X"], parts["y"]
    if len(outputs.names) == 1 and not outputs.named:
        outputs = parts["y"] = replace(outputs, names=("y",))
    _check_alignment(parts)
    w = parts["weights"].values[0] if weights is not None else np.ones(inputs.values.shape[1])
    wanted = w != 0
    for what, part in parts.items():
        part.values[:, ~wanted] = 0
        part.refuse_infinities(what)
    keep, counts = complete_rows(list(parts.values()), missing, wanted)
    values, Y, w = (a if keep.all() else a[..., keep] for a in (inputs.values, outputs.values, w))
    if len(w) < FEWEST_ROWS:
        raise ValueError(
            f"{len(w)} usable rows are too few: a fit needs at least {FEWEST_ROWS} samples"
        )
    w = w / w.max()
    w /= w.sum()
    rows = Rows(len(w), float(1 / (w @ w)), int(wanted.sum()) - len(w), counts)
    if rows.effective < FEWEST_ROWS - 1e-6:
        raise ValueError(
            f"a few weights dominate, so the {len(w)} rows count as {rows.effective:.1f}; "
            f"a fit needs {FEWEST_ROWS}: add rows where the weights are large, or cap the weights"
        )

    return replace(inputs, values=values), replace(outputs, values=Y), w, rows
