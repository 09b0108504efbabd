"""What a fit found for one output, and the numbers that follow from it. It needs no pandas."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .._data.columns import Encoding
from .._data.measure import Measure
from .._data.rows import Rows
from .._runtime.conditional.analysis import Conditional
from .._runtime.integrals.copula import Copula
from .components import Bootstrap, Surrogate, Term
from .emulation.emulator import MOST_DRAWS, Emulator, Member, Noise, Rest
from .emulation.events import Event
from .emulation.members import Spline
from .sensitivity import Subject

Columns = dict[str, np.ndarray]
Weigh = Callable[[list[Term]], np.ndarray]

WEIGHTINGS = ("variance", "equal")
FEWEST_IN_CURVE = 4
NUMBER = re.compile(r"((?:(?<!\w)-)?\d+(?:\.\d+)?(?:[eE][-+]\d+)?)")


@dataclass(frozen=True)
class BoostingPath:
    """The boosting steps that proposed terms."""

    round: list[int]
    term: list[Term]
    step: list[float]
    unexplained: list[float]


def as_factors(names: Sequence[str]) -> list[str]:
    """The names to join with colons: in backticks where one begins with another and a colon."""
    taken = set(names)

    def quoted(name: str) -> str:
        if any(name[:k] in taken for k, character in enumerate(name) if character == ":"):
            while name in taken:
                name = f"`{name}`"
        return name

    return list(map(quoted, names))


def matching(rows: Sequence[Term], columns: Sequence[Term]) -> np.ndarray:
    """The matrix of ones where two terms are the same."""
    found = [[u == v for v in columns] for u in rows]
    return np.array(found, float).reshape(len(rows), len(columns))


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The fields of a `Model`, which adds the tables, the summary and the file."""

    target: str
    encoding: Encoding
    surrogate: Surrogate
    intercept: float
    relative_variance: float
    """The output's variance over the square of the surrogate's scale."""
    S: np.ndarray
    structural: np.ndarray
    r2: float
    rows: Rows
    constant_inputs: tuple[int, ...]
    ties: list[tuple[int, ...]]
    settled: bool
    """Whether the search for terms ended by itself, and not at its limit of rounds."""
    steps: BoostingPath
    best_pairs: list[tuple[Term, float]]
    bootstrap: Bootstrap | None
    measure: Measure | None = None
    findings: tuple[str, ...] = ()
    """What the fit saw in the rows that a reader should know, as sentences."""
    detection_limit: float = 0.0
    """An index this small could have escaped the search."""
    stored: Conditional | None = None
    """The conditional indices, which stand in for the measure in a file or a pickle."""
    emulator: Emulator | None = None
    """The estimate of the function, if it is more than the sum of the terms."""
    rest: Rest | None = None
    """What the emulator holds beyond the terms."""
    link: "Fitted | None" = None
    """The fit on the scale of a yes-or-no or count output's link."""
    copula: Copula | None = None
    """The declared law of the standardised inputs, if that was the reference."""

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs' names."""
        return self.encoding.names

    @property
    def terms(self) -> list[Term]:
        """Each term's column positions, largest index first."""
        return list(self.surrogate.terms)

    @property
    def labels(self) -> list[str]:
        """Each term's name."""
        return [self.label(term) for term in self.terms]

    @property
    def unexplained(self) -> float:
        """The share of the output's variance that no term accounts for."""
        return 1 - float(self.S.sum())

    @property
    def missed(self) -> float:
        """The share of the variance that the model may have missed, on these rows or new ones."""
        left = self.unexplained - (self.rest.S if self.rest else 0)
        return min(1.0, max(0.0, left, 1 - self.r2)) if self.surrogate.scale else 0.0

    @cached_property
    def function(self) -> Emulator:
        """What predicts: the emulator, or else the sum of the terms as one."""
        if self.emulator:
            return self.emulator
        drawn = self.bootstrap and Spline.drawn(self.bootstrap, self.intercept)
        draws = drawn.some(slice(MOST_DRAWS)) if drawn else None
        sd = self.surrogate.scale * (self.relative_variance * self.missed) ** 0.5
        return Emulator(
            (Member(1.0, Spline(self.surrogate, self.intercept), None, draws),), Noise(sd=sd)
        )

    @property
    def subject(self) -> Subject:
        """What an analysis needs of this fit."""
        explained, is_sum = float(self.S.sum()), self.emulator is None
        return Subject(
            self.encoding, self.surrogate, explained, self.bootstrap, self.function, is_sum
        )

    @cached_property
    def _factors(self) -> list[str]:
        return as_factors(self.names)

    def label(self, term: Term) -> str:
        """A term's name: its inputs' names, joined by colons."""
        return ":".join(self._factors[i] for i in term)

    def conditional_on(
        self, on: Measure | Copula, player: np.ndarray, event: Event | None = None
    ) -> Conditional:
        """The conditional indices on rows or a law; `player` names each column's group."""
        if isinstance(on, Copula):
            return self.subject.on_law(on, player, event)
        return self.subject.on_rows(on, player, event)

    @cached_property
    def conditional(self) -> Conditional | None:
        """Each input's conditional indices, worked out on first use; None from a format 1 file."""
        if self.measure is None:
            return self.stored
        return self.conditional_on(self.copula or self.measure, np.arange(len(self.names)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"stored": self.conditional, "measure": None}


def summed(fit: Fitted, weigh: Weigh, level: float) -> Columns:
    """Weighted sums of the indices, with intervals; `weigh` gives (terms, sums) weights."""
    sums = {"S": fit.S @ weigh(fit.terms)}
    if drawn := fit.bootstrap:
        draws = drawn.S @ weigh(drawn.surrogate.terms)
        sums["low"], sums["high"] = drawn.interval(sums["S"], draws, level)
    return sums


def term_columns(fit: Fitted, level: float = 0.95) -> Columns:
    """The columns of `Model.indices`."""
    table = {"S": fit.S, "structural": fit.structural, "correlative": fit.S - fit.structural}
    if drawn := fit.bootstrap:
        table |= summed(fit, lambda terms: matching(terms, fit.terms), level)
        table["selected"] = drawn.selected.mean(0) @ matching(drawn.surrogate.terms, fit.terms)
    return table


def portions(terms: Sequence[Term], columns: Iterable[int], portion: Callable) -> np.ndarray:
    """(terms, columns): the `portion` of each term, given its order, that goes to each input."""
    columns = list(columns)
    found = [[portion(len(u)) * (i in u) for i in columns] for u in terms]
    return np.array(found, float).reshape(len(terms), len(columns))


def detection_limits(fit: Fitted) -> np.ndarray:
    """For each input, the largest index that it could have without being found."""
    limits = np.full(len(fit.names), fit.detection_limit)
    limits[list(fit.constant_inputs)] = 0
    return limits


def input_columns(fit: Fitted, level: float = 0.95) -> Columns:
    """The columns of `Model.importance`."""
    candidates = fit.bootstrap.surrogate.terms if fit.bootstrap else []
    columns = sorted({i for term in fit.terms + candidates for i in term})

    def spread(values: np.ndarray) -> np.ndarray:
        every = np.zeros(len(fit.names))
        every[columns] = values
        return every

    table: Columns = dict.fromkeys(["main", "total", "share"], np.zeros(0))
    ends: Columns = {}
    rest = fit.rest or Rest(0.0, np.zeros(len(fit.names)))
    beyond = {"main": 0.0, "total": rest.S * rest.held, "share": rest.S * rest.portions}
    for kind, prefix, portion in [
        ("share", "", lambda k: 1 / k),
        ("main", "main_", lambda k: k == 1),
        ("total", "total_", lambda k: 1),
    ]:
        sums = summed(fit, lambda terms, part=portion: portions(terms, columns, part), level)  # type: ignore[misc]
        table[kind] = spread(sums["S"]) + beyond[kind]
        if fit.bootstrap:
            absent = spread(portions(fit.terms, columns, portion).sum(0)) == 0
            least = np.where(absent, detection_limits(fit), -np.inf)
            ends[prefix + "low"] = spread(sums["low"]) + beyond[kind]
            ends[prefix + "high"] = np.maximum(spread(sums["high"]) + beyond[kind], least)
    # Covariances can cancel a total, but fixing the input would still lose its terms' variance.
    held = spread(fit.structural @ portions(fit.terms, columns, lambda k: 1)) + beyond["total"]
    bound = total_bound(fit, np.maximum(ends.get("total_high", table["total"]), held))
    bound[list(fit.constant_inputs)] = 0
    return table | ends | {"total_bound": bound}


def total_bound(fit: Fitted, total: np.ndarray) -> np.ndarray:
    """The most that a total can be: all that the model missed may be that input's doing."""
    return np.maximum(total, np.minimum(1, total + fit.missed))


def aggregate(
    fits: Sequence[Fitted], weights: str, level: float = 0.95
) -> tuple[list[Term], Columns]:
    """Every output's terms, largest first, and the columns of `Models.aggregate`."""
    varying = [fit for fit in fits if fit.surrogate.scale]
    largest = max(fit.surrogate.scale for fit in varying)
    terms = sorted({term for fit in varying for term in fit.terms})
    place = {term: k for k, term in enumerate(terms)}

    def average(parts: list[tuple[list[Term], np.ndarray, np.ndarray]]) -> np.ndarray:
        """Of each output's (terms, indices (r, terms), relative variance (r,))."""
        total, weight = np.zeros((len(parts[0][1]), len(terms) + 1)), np.zeros((1, 1))
        for fit, (own, shares, variance) in zip(varying, parts):
            own_weight = variance[:, None] * (fit.surrogate.scale / largest) ** 2
            if weights == "equal":
                own_weight = np.ones_like(own_weight)
            # The last column takes the candidates that no model holds.
            total[:, [place.get(term, -1) for term in own]] += shares * own_weight
            weight = weight + own_weight
        return total[:, :-1] / weight

    S, structural = average(
        [(f.terms, np.stack([f.S, f.structural]), np.array([f.relative_variance])) for f in varying]
    )
    table = {"S": S, "structural": structural, "correlative": S - structural}
    if drawn := [fit.bootstrap for fit in varying if fit.bootstrap]:
        common = reduce(np.intersect1d, (b.numbers for b in drawn))
        rows = [np.isin(b.numbers, common) for b in drawn]
        draws = average([(b.surrogate.terms, b.S[r], b.variance[r]) for b, r in zip(drawn, rows)])
        table["low"], table["high"] = drawn[0].interval(S, draws, level)
    order = np.argsort(-S, kind="stable")
    return [terms[k] for k in order], {name: values[order] for name, values in table.items()}


def shares(fits: Iterable[Fitted]) -> np.ndarray:
    """(outputs, inputs): each input's share of each output."""
    fits = list(fits)
    found = np.zeros((len(fits), len(fits[0].names)))
    for row, fit in zip(found, fits):
        for term, S in zip(fit.terms, fit.S):
            row[list(term)] += S / len(term)
        if fit.rest:
            row += fit.rest.S * fit.rest.portions
    return found


def curve_axis(outputs: Mapping[str, Fitted]) -> np.ndarray | None:
    """Each output's place on a numeric axis if they are one curve, and else None.

    They are if their names differ only in a number, which runs one way, and if neighbours are
    more alike than chance would make them: by von Neumann's ratio, which is about 2 by chance.
    """
    names, fits = list(outputs), list(outputs.values())
    if len(names) < FEWEST_IN_CURVE:
        return None
    # The numbers and the text round them alternate.
    pieces = [NUMBER.split(name) for name in names]
    if len({tuple(own[::2]) for own in pieces}) > 1:
        return None
    numbers = np.array([own[1::2] for own in pieces], float)
    if (moving := np.ptp(numbers, axis=0) > 0).sum() != 1:
        return None
    axis = numbers[:, moving.argmax()]
    if not ((np.diff(axis) > 0).all() or (np.diff(axis) < 0).all()):
        return None
    scale = np.array([fit.surrogate.scale for fit in fits])
    profile = np.column_stack([scale / scale.max(), shares(fits)])
    return axis if (np.diff(profile, axis=0) ** 2).mean() <= profile.var(0, ddof=1).mean() else None


def default_weights(outputs: Mapping[str, Fitted]) -> str:
    """Variances can weigh the outputs only if those share a unit."""
    return "equal" if curve_axis(outputs) is None else "variance"
