"""Rows that hold far more than their share of an output's variance."""

from typing import Any

import numpy as np

# A failure code holds nearly all the variance, in few rows, many ranges away from all the others.
NEARLY_ALL, MOST_FAILED, RANGES_AWAY = 0.9, 0.25, 10
FEWEST_VALUES = 8
# The variance is as uncertain as a mean of its effective number of rows.
FEWEST_HOLDING = 10


def name_rows(labels: Any, rows: np.ndarray, most: int = 6) -> str:
    """Some rows as the user knows them."""
    word = (getattr(labels, "name", None) or "row") + "s" * (len(rows) > 1)
    more = f" and {len(rows) - most:,} more" * (len(rows) > most)
    return f"{word} {', '.join(str(labels[k]) for k in rows[:most])}{more}"


def failure_code(
    y: np.ndarray, standard: np.ndarray, weights: np.ndarray, labels: Any
) -> str | None:
    """What is wrong, if one extreme value holds nearly all the variance of y."""
    far = abs(standard).argmax()
    coded = y == y[far]
    share = weights[coded].sum()
    if share > MOST_FAILED or share / (1 - share) * standard[far] ** 2 < NEARLY_ALL:
        return None
    rest = y[~coded]
    apart = abs(rest - y[far]).min() > RANGES_AWAY * np.ptp(rest) and abs(y[far]) > abs(rest).max()
    if not apart or len(np.unique(rest)) < FEWEST_VALUES:
        return None
    return (
        f"the value {y[far]:g} in {name_rows(labels, np.flatnonzero(coded))} holds nearly all the "
        f"variance, while the other rows lie between {rest.min():.4g} and {rest.max():.4g}. If it "
        "marks a failed run, leave it empty or set it to NaN; if it is real, fit the log of the "
        "output, or whether it occurs"
    )


def dominant_rows(standard: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The few rows that hold half of the variance, if its tails are that heavy, and their share."""
    share = weights * standard.astype(float) ** 2
    if not share @ share * min(FEWEST_HOLDING, len(share) / FEWEST_HOLDING) > 1:
        return np.zeros(0, int), 0.0
    order = np.argsort(-share)
    rows = order[: np.searchsorted(share[order].cumsum(), 0.5) + 1]
    return rows, float(share[rows].sum())
