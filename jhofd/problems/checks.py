"""Checks on the problems' options."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike


def check_noise(noise: float) -> float:
    if not (isinstance(noise, Real) and 0 <= noise < math.inf):
        raise ValueError(f"noise must be a finite standard deviation, 0 or more, got {noise!r}")
    return float(noise)


def check_correlation(correlation: float) -> float:
    if not (isinstance(correlation, Real) and -1 < correlation < 1):
        raise ValueError(f"correlation must be strictly between -1 and 1, got {correlation!r}")
    return float(correlation)


def check_count(option: str, value: object, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{option} must be an integer, {least} or more, got {value!r}")


def check_array(option: str, value: ArrayLike, ndim: int) -> np.ndarray:
    message = f"{option} must be a non-empty {ndim}-D array of finite numbers"
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if array.ndim != ndim or array.size == 0 or not np.isfinite(array).all():
        raise ValueError(message)
    return array
