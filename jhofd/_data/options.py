"""Checks on the options that several entry points take, and warnings to their caller."""

import inspect
import traceback
import warnings
from collections.abc import Collection
from numbers import Integral


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """The option as an int, if it is one in the range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
    return int(value)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option that is not among the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def seed_number(seed: object) -> int:
    """The seed, if JAX can tell it from every other."""
    return whole_number("seed", seed, 0, 2**32 - 1)


def warn(message: str) -> None:
    """Warn at the line that called into the package, however deep the cause lies."""
    frames = traceback.walk_stack(inspect.currentframe())
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    packages = [name.partition(".")[0] for name in names]
    outermost = max(k for k, package in enumerate(packages) if package == "jhofd")
    decorators = packages[outermost + 1 : outermost + 2] == ["contextlib"]
    warnings.warn(message, stacklevel=outermost + decorators + 2)
