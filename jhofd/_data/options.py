"""Checks on the options that several entry points take."""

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
