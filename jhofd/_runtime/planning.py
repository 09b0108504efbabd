"""Sizes for a default fit, chosen from the table's shape, and their growth when it needs more."""

import itertools
import math
from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np

from ..core.adaptive.preparation import Search
from ..core.blocks import bucket
from ..core.dictionary.plan import Capacity, Plan
from .devices import block_budget, require_memory

T = TypeVar("T")
Pair = tuple[int, int]

MOST_INPUTS = 200_000
# Up to this many inputs, all pairs or triples are listed; past it, they are screened.
MOST_INPUTS_LISTED = {2: 128, 3: 12}


def padded_rows(n: int) -> int:
    """The number of rows that the programs for n rows are compiled for."""
    return bucket(n) if n > 512 else -(-n // 64) * 64


def padded_inputs(p: int) -> int:
    """The same for inputs."""
    return bucket(p) if p > 16 else p + p % 2


def ladder(size: int, lowest: int) -> int:
    """The first of lowest, 1.5 lowest, 2 lowest, 3 lowest, 4 lowest, ... that holds `size`."""
    rungs = (lowest * k << doublings >> 1 for doublings in itertools.count() for k in (2, 3))
    return next(rung for rung in rungs if rung >= size)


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


def make_search(
    p: int, order: int, pairs: Collection[Pair] | None = None, excluded: Collection[Pair] = ()
) -> Search:
    """List the interactions among p inputs where they are few or given, and count them all."""
    given = None if pairs is None else set(pairs) - set(excluded)
    listed, possible = [], [1, p]
    for k in range(2, order + 1):
        terms, slots = None, math.comb(padded_inputs(p), k)
        if given is not None:
            terms = sorted(given) if k == 2 else _triangles(given)
            slots = len(terms)
        elif p <= MOST_INPUTS_LISTED[k]:
            terms = list(itertools.combinations(range(p), k))
            if excluded:
                terms = [
                    u for u in terms if all(v not in excluded for v in itertools.combinations(u, 2))
                ]
        possible.append(math.comb(p, k) if terms is None else len(terms))
        listed.append(None if terms is None else _term_array(terms, k, slots))
    barred = np.array(sorted(excluded), np.int32).reshape(-1, 2)
    return Search(tuple(listed), barred, np.array(possible, float))


def _triangles(pairs: set[Pair]) -> list[tuple[int, ...]]:
    later: dict[int, set[int]] = {}
    for i, j in pairs:
        later.setdefault(i, set()).add(j)
    return sorted((i, j, k) for i, j in pairs for k in later[i] & later.get(j, set()))


def _term_array(terms: list, order: int, slots: int) -> np.ndarray:
    array = np.full((bucket(max(slots, 1)), order), -1, np.int32)
    flat = np.fromiter(itertools.chain.from_iterable(terms), np.int32)
    array[: len(terms)] = flat.reshape(-1, order)
    return array


def make_plan(n: int, levels: np.ndarray, search: Search) -> Plan:
    """The plan for n rows, and inputs with so many categories each (0 if numeric)."""
    n = padded_rows(n)
    splines = 12 if n <= 64 else 16 if n <= 192 else 24 if n <= 512 else 32
    second, most = np.sort(np.append(levels, 0))[-2:].tolist()
    most = ladder(most, 8) if most else 0
    reach = 32 if n <= 512 else 48 if n <= 5120 else 96
    # The fewer the pairs, the more functions of each the search can afford to multiply.
    pairs = len(search.listed[0]) if search.listed and search.listed[0] is not None else math.inf
    functions = 8 if pairs <= 200 else 6 if pairs <= 1200 else 4 if pairs <= 8192 else 3
    return Plan(
        order=len(search.listed) + 1,
        splines=splines,
        size=max(splines, most),
        levels=most,
        reach=max(reach, min(256, most * ladder(second, 6))),
        screened=(functions, 3)[: len(search.listed)],
        budget=block_budget(),
    )


def first_capacity(n: int) -> Capacity:
    """Enough for most sparse problems, in which more rows resolve more atoms."""
    atoms = 192 if n <= 1024 else 256 if n <= 2048 else 384
    return Capacity(terms=32, atoms=atoms, span=atoms + 64)


def with_room(
    run: Callable[[Capacity], tuple[T, np.ndarray]], capacity: Capacity
) -> tuple[T, Capacity]:
    """Call `run` with more and more capacity, until it needs no more than it had."""
    while True:
        result, needs = run(capacity)
        needed = Capacity(*np.reshape(needs, (-1, 3)).max(0).tolist())
        if all(need <= have for need, have in zip(needed, capacity)):
            return result, capacity
        terms, atoms, span = capacity
        while terms < needed.terms:
            terms *= 2
        while atoms < needed.atoms:
            atoms *= 2
        # Each growth compiles, so the others grow along with the one that ran out.
        terms = max(terms, min(atoms // 8, 256))
        capacity = Capacity(terms, atoms, max(span, ladder(max(needed.span, atoms + 1), 64)))
        require_memory(
            f"a model with {needed.atoms:,} coefficients",
            "lower `order`, restrict `pairs`, or merge rare categories",
            device=50.0 * max(capacity.atoms, capacity.span) ** 2,
        )
