"""The static sizes of a default fit, and where it looks for interactions."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from ..arrays import Leaf, pytree
from ..bases.families import Basis, Splines, count_functions
from ..blocks import bucket
from ..config import Config
from ..dictionary.plan import Plan

Pair = tuple[int, int]

# Up to this many inputs, all pairs or triples are listed; past it, they are screened.
MOST_INPUTS_LISTED = {2: 128, 3: 12}
# Each of these gives a size for up to so many rows, or pairs: more rows resolve finer detail, and
# the fewer the pairs, the more functions of each the search can afford to multiply.
SPLINES = {192: 16, 512: 24, math.inf: 32}
TRUNCATION = {512: 32, 5120: 48, math.inf: 96}
SCREENED = {200: 8, 1200: 6, 8192: 4, math.inf: 3}
MOST_CATEGORY_TRUNCATION = 1024


@pytree
class Search:
    """Where to look for interactions."""

    listed: tuple[Leaf | None, ...]
    """For pairs, then triples: every candidate, or None to screen them all."""
    excluded: Leaf
    """(k, 2): pairs that screening must pass over."""
    possible: Leaf
    """How many terms of order 0, 1, ... there are to choose from."""
    long: Leaf
    """The inputs with many labels, padded with -1."""


def ladder(size: int, lowest: int) -> int:
    """The first of lowest, 1.5 lowest, 2 lowest, 3 lowest, 4 lowest, ... that holds `size`."""
    rungs = (lowest * k << doublings >> 1 for doublings in itertools.count() for k in (2, 3))
    return next(rung for rung in rungs if rung >= size)


def _look_up(sizes: dict[float, int], count: float) -> int:
    return next(size for most, size in sizes.items() if count <= most)


def make_search(
    levels: np.ndarray,
    order: int,
    config: Config,
    slots: int,
    pairs: Collection[Pair] | None = None,
    excluded: Collection[Pair] = (),
) -> Search:
    """List the interactions where they are few or given, and count them all.

    The inputs have so many `levels` each, 0 if numeric, and are padded to `slots`.
    """
    p, given = len(levels), None if pairs is None else set(pairs) - set(excluded)
    listed, possible = [], [1, p]
    for k in range(2, order + 1):
        terms, room = None, 0
        if given is not None:
            terms = sorted(given) if k == 2 else _triangles(given)
        elif p <= MOST_INPUTS_LISTED[k]:
            terms, room = list(itertools.combinations(range(p), k)), math.comb(slots, 2) * (k == 2)
            if excluded:
                terms = [
                    u for u in terms if all(v not in excluded for v in itertools.combinations(u, 2))
                ]
        possible.append(math.comb(p, k) if terms is None else len(terms))
        listed.append(None if terms is None else _term_array(terms, k, max(room, len(terms))))
    barred = np.array(sorted(excluded), np.int32).reshape(-1, 2)
    long = np.flatnonzero(levels > min(SCREENED.values()) + 1)[: config.long_categories]
    long = np.pad(long, (0, len(long) % 2), constant_values=-1).astype(np.int32)
    return Search(tuple(listed), barred, np.array(possible, float), long)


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


def make_plan(
    n: int,
    levels: np.ndarray,
    search: Search,
    config: Config,
    budget: int,
    family: Basis | None = None,
    gaps: bool = False,
) -> Plan:
    """The plan for n rows. With `gaps`, "missing" is a value of some numeric input."""
    splines = numeric = _look_up(SPLINES, n)
    if isinstance(family, Splines):
        splines, numeric, family = family.count, family.count, None
    elif family is not None:
        splines = min(SPLINES.values())  # only categories use their code
        numeric = max(splines, count_functions(family) + 1)
    second, most = np.sort(np.append(levels, 0))[-2:].tolist()
    most = ladder(most, 8) if most else 0
    truncation = _look_up(TRUNCATION, n)
    pairs = len(search.listed[0]) if search.listed and search.listed[0] is not None else math.inf
    screened = min(_look_up(SCREENED, pairs), numeric - 1), min(SCREENED.values())
    return Plan(
        config=config,
        order=len(search.listed) + 1,
        family=family,
        splines=splines,
        functions=max(numeric + gaps, most),
        levels=most,
        truncation=truncation,
        category_truncation=max(
            truncation, min(MOST_CATEGORY_TRUNCATION, most * ladder(second, 6))
        ),
        screened=screened[: len(search.listed)],
        budget=budget,
    )
