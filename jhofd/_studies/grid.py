"""A study's options as a grid of cells: each problem, at each size, under each method."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .._data.options import one_of, whole_number
from .._results.fitted import as_factors
from ..core.bases.families import Polynomial
from ..core.published import CRITERIA
from ..problems import Problem
from .default import Default
from .published import Published
from .source import Source, make_source

Term = tuple[int, ...]

METHODS = ("default", "published")
PUBLISHED_OPTIONS = ("basis", "steps", "shrinkage", "stop", "split")


@dataclass(frozen=True)
class Cell:
    """One source under one method."""

    keys: dict[str, Any]
    """Its place in the grid, by the options that were given as lists."""
    source: Source
    method: Default | Published
    argument: Any
    truth: dict[Term, float] | None


def make_grid(
    problem: Any,
    n: Any,
    method: Any,
    options: dict[str, Any],
    truth: Mapping | None,
    *,
    replications: int | None,
    seed: int,
    reference: Any,
) -> list[Cell]:
    """Check every option, before any work. Cells of one source share their samples."""
    problems, methods, cells = _problems(problem), _methods(method, options), []
    several = _is_several(problem)
    sizes = _distinct("n", list(n)) if np.ndim(n) == 1 else [n]
    if several and (unknown := set(truth or ()) - {name for name, _ in problems}):
        raise ValueError(
            f"truth must map each problem's name to its indices, but has {unknown.pop()!r}"
        )
    if reference is not None and any(getattr(m, "split", None) for _, m, _ in methods):
        raise ValueError("split cannot be given with a reference, which builds the dictionary")
    for name, given in problems:
        exact = (truth or {}).get(name) if several else truth
        exact = given.indices if exact is None and isinstance(given, Problem) else exact
        for size in sizes:
            source = make_source(given, size, replications, seed, reference)
            place = {"problem": name, "p": source.p} if several else {}
            place |= {"n": source.n} if np.ndim(n) else {}
            known = None if exact is None else _read_truth(exact, source.names)
            cells += [Cell(place | keys, source, m, given, known) for keys, m, given in methods]
    return cells


def _distinct(option: str, values: list) -> list:
    if not values:
        raise ValueError(f"{option} must not be an empty list")
    if any(value in values[:k] for k, value in enumerate(values)):
        raise ValueError(f"{option} lists a value twice: {values!r}")
    return values


def _is_several(problem: Any) -> bool:
    """A pair of arrays is one problem, and any other list or mapping is several."""
    if isinstance(problem, Sequence):
        return any(isinstance(entry, Problem) or callable(entry) for entry in problem)
    return isinstance(problem, Mapping)


def _problems(problem: Any) -> list[tuple[str, Any]]:
    """Each problem with its name. Those alike in name and in p are numbered."""
    if not _is_several(problem):
        return [("", problem)]
    if isinstance(problem, Mapping):
        return list(zip(_distinct("problem", list(map(str, problem))), problem.values()))
    seen: Counter = Counter()
    named = []
    for entry in problem:
        is_problem = isinstance(entry, Problem)
        name = entry.name if is_problem else getattr(entry, "__name__", "problem")
        seen[alike := (name, is_problem and len(entry.names))] += 1
        named.append((name if seen[alike] == 1 else f"{name} ({seen[alike]})", entry))
    return named


def _methods(method: Any, options: dict[str, Any]) -> list[tuple[dict, Default | Published, Any]]:
    """Each method's keys, static settings and argument. A sweep over shrinkage gives several."""
    several = not isinstance(method, str) and isinstance(method, Mapping | Sequence)
    variants = method
    if not isinstance(method, Mapping):
        names = _distinct("method", list(method)) if several else [method]
        variants = {str(name): {"method": name} for name in names}
    found: list[tuple[dict, Default | Published, Any]] = []
    for label in _distinct("method", list(variants)):
        own, keys = variants[label], {"method": str(label)} if several else {}
        if not isinstance(own, Mapping) or set(own) - {"method", *options}:
            raise ValueError(f"method {label!r} must map some of method, {', '.join(options)}")
        one_of("method", own.get("method", "default"), METHODS)
        chosen = options | dict(own)
        if own.get("method") == "published":
            found += [(keys | more, *rest) for more, *rest in _published(**chosen)]  # type: ignore[misc]
        else:
            _refuse_published_options(own)
            found.append((keys, Default(whole_number("order", chosen["order"], 1, 3)), None))
    if not any(isinstance(fitter, Published) for _, fitter, _ in found):
        _refuse_published_options(options)
    return found


def _refuse_published_options(options: Mapping[str, Any]) -> None:
    for name in PUBLISHED_OPTIONS:
        if options.get(name) is not None:
            raise ValueError(f"{name} belongs to the published algorithm: pass method='published'")


def _published(
    order: int, basis: Any, steps: Any, shrinkage: Any, stop: Any, split: Any, method: str
) -> list[tuple[dict, Published, np.ndarray]]:
    whole_number("order, for the published algorithm,", order, 2, 2)
    one_of("stop", stop, (None, *CRITERIA))
    steps = whole_number("steps", 100 if steps is None else steps, 1, 100_000)
    split = None if split is None else whole_number("split", split, 2, 2**31 - 1)
    shrinkage = 0.7 if shrinkage is None else shrinkage
    if callable(shrinkage):
        rates = np.asarray(jax.vmap(shrinkage)(np.arange(steps)), float)[None]
    else:
        rates = np.asarray(shrinkage, float).reshape(-1, 1).repeat(steps, 1)
    if not len(rates) or not (rates[:, 0] > 0).all() or not (0 <= rates.min() <= rates.max() <= 1):
        raise ValueError(f"shrinkage must lie in (0, 1], not {shrinkage!r}")
    _distinct("shrinkage", rates[:, 0].tolist())
    fitter = Published(basis or Polynomial(4), steps, stop, split)
    return [({"shrinkage": r[0]} if np.ndim(shrinkage) else {}, fitter, r) for r in rates]


def _read_truth(truth: Mapping[Any, float], names: Sequence[str]) -> dict[Term, float]:
    """Exact indices by term, from a mapping whose keys are labels or tuples of positions."""
    factors = as_factors(names)
    known = {key: i for i, name in enumerate(names) for key in (i, name, factors[i])}
    found = {}
    for term, S in truth.items():
        if isinstance(term, str):
            inputs = [term] if term in factors else term.split(":")
        else:
            inputs = np.ravel(term).tolist()
        if not inputs or not all(i in known for i in inputs):
            raise ValueError(
                f"truth has the term {term!r}, but the inputs are {names[0]!r} to {names[-1]!r}, "
                f"at positions 0 to {len(names) - 1}"
            )
        found[tuple(sorted(known[i] for i in inputs))] = float(S)
    return found
