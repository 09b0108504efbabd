"""Confidence intervals from a bootstrap's draws. Every table and band gets its own here."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

Interval = tuple[np.ndarray, np.ndarray]


def _normal(estimate: np.ndarray, draws: np.ndarray, level: float) -> Interval:
    half_width = NormalDist().inv_cdf(0.5 + level / 2) * draws.std(0, ddof=1)
    return estimate - half_width, estimate + half_width


def _skewed(estimate: np.ndarray, draws: np.ndarray, level: float) -> Interval:
    """Round the draws' own mean, moved towards their longer tail, and out to the estimate.

    A sample that misses a long tail also understates its own error. Hall's (1992) correction for
    that is (2 z^2 + 1) / 6 times the estimate's skewness, which exponential weights show doubled.
    """
    z, mean = NormalDist().inv_cdf(0.5 + level / 2), draws.mean(0)
    error = draws.std(0, ddof=1)
    skewness = (((draws - mean) / np.where(error > 0, error, 1)) ** 3).mean(0)
    shift = ((2 * z**2 + 1) / 12 * skewness).clip(-z, z)
    low, high = (mean + (shift + side * z) * error for side in (-1, 1))
    return np.minimum(low, estimate), np.maximum(high, estimate)


# A model file names its rule, so that it gives the same intervals in every later release.
RULES: dict[str, Callable[[np.ndarray, np.ndarray, float], Interval]] = {
    "normal": _normal,
    "skewed": _skewed,
}
DEFAULT_RULE = "skewed"


def interval(
    estimate: np.ndarray, draws: np.ndarray, level: float, rule: str = DEFAULT_RULE
) -> Interval:
    """The low and high ends for each entry of `estimate`; `draws` has one more axis, in front."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return RULES[rule](estimate, draws, level)
