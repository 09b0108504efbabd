"""The sizes that a table's programs are compiled for, and their growth when a fit needs more."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..core.adaptive.planning import MOST_INPUTS_LISTED
from ..core.blocks import bucket
from ..core.stages import Capacity
from .devices import require_memory

T = TypeVar("T")

MOST_INPUTS = 200_000
# Compiling takes far longer than fitting a small table, so small tables share a few shapes.
SMALL_ROWS = (192, 512, 1024, 2048, 4096)
SMALL_INPUTS = (12, 24, 32, 48, 64, 96, MOST_INPUTS_LISTED[2])
FIRST_CAPACITY = Capacity(terms=64, atoms=256, heads=128)


def padded_rows(n: int) -> int:
    """The number of rows that the programs for n rows are compiled for."""
    return next((rows for rows in SMALL_ROWS if rows >= n), bucket(n))


def padded_inputs(p: int, n: int) -> int:
    """The same for the inputs of a table with n rows."""
    if n <= SMALL_ROWS[-1] and p <= MOST_INPUTS_LISTED[2]:
        return next(inputs for inputs in SMALL_INPUTS if inputs >= p)
    return bucket(p + p % 2)


def first_capacity(p: int) -> Capacity:
    """What a fit of p inputs starts with. Few inputs seldom need many terms."""
    return FIRST_CAPACITY._replace(terms=FIRST_CAPACITY.terms // (2 if p <= SMALL_INPUTS[0] else 1))


def check_size(n: int, p: int, outputs: int = 1) -> None:
    """Refuse at once a table that is too large."""
    if p > MOST_INPUTS:
        raise ValueError(
            f"X has {p:,} inputs and the limit is {MOST_INPUTS:,}: are its rows the runs?"
        )
    require_memory(
        f"a fit of {n:,} rows and {p:,} inputs",
        "use fewer rows or inputs, or a machine with more memory",
        host=20.0 * n * (p + outputs),
        device=(40.0 if p > MOST_INPUTS_LISTED[2] else 12.0) * n * p + 20e3 * p + 1e8,
    )


def grown(capacity: Capacity, needed: Capacity) -> Capacity:
    """A capacity that holds what is needed."""
    terms, atoms, heads = capacity
    while terms < needed.terms:
        terms *= 2
    while heads < needed.heads:
        heads *= 2
    if atoms < needed.atoms:
        # Each size compiles anew, but a large refit's spare slots soon cost more than that.
        step = FIRST_CAPACITY.atoms // (2 if needed.atoms > 2 * FIRST_CAPACITY.atoms else 1)
        atoms = bucket(-(-needed.atoms // step)) * step
    require_memory(
        f"a model with {needed.atoms:,} coefficients",
        "lower `order`, restrict `pairs`, or merge rare categories",
        device=50.0 * max(atoms, heads) ** 2,
    )
    return Capacity(terms, atoms, heads)


def with_room(
    run: Callable[[Capacity], tuple[T, np.ndarray]], capacity: Capacity
) -> tuple[T, Capacity]:
    """Call `run` with more and more capacity, until it needs no more than it had."""
    while True:
        result, needs = run(capacity)
        larger = grown(capacity, Capacity(*np.reshape(needs, (-1, 3)).max(0).tolist()))
        if larger == capacity:
            return result, capacity
        capacity = larger
