"""A fitted model of one output, and the tables that can be read from it."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from .._data.columns import Encoding
from .._data.measure import Measure
from .._data.rows import Rows
from .components import Surrogate, Term

Input = str | int


@dataclass(frozen=True)
class Bootstrap:
    """The replicates that succeeded, on the first axis, over the candidate terms."""

    surrogate: Surrogate
    S: np.ndarray
    selected: np.ndarray
    variance: np.ndarray
    """The output's, over the square of the surrogate's scale."""
    numbers: np.ndarray
    failed: int
    seed: int = 0


@dataclass(frozen=True)
class BoostingPath:
    """The boosting steps that proposed terms."""

    round: list[int]
    term: list[Term]
    step: list[float]
    unexplained: list[float]


def half_width(draws: np.ndarray, level: float) -> np.ndarray:
    """Half the width of a normal interval, from draws on the first axis."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return NormalDist().inv_cdf(0.5 + level / 2) * draws.std(0, ddof=1)


def read_groups(groups: Mapping[str, Iterable[Input]], encoding: Encoding) -> dict[str, list[int]]:
    """Each group's column positions."""
    if not isinstance(groups, Mapping):
        raise ValueError("groups must map each name to its inputs, as in {'soil': ['a', 'b']}")
    found = {str(name): encoding.positions(members) for name, members in groups.items()}
    grouped = Counter(i for members in found.values() for i in set(members))
    for i, name in enumerate(encoding.names):
        if grouped[i] > 1:
            raise ValueError(f"input {name!r} is in two groups: keep it in one")
        if name in found and not grouped[i]:
            raise ValueError(f"group {name!r} has the name of an input outside it: rename it")
    return found


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns for one output. Print it for a summary.

    Attributes:
        target: the output's name.
        intercept: the constant of the decomposition.
        r2: the R^2 to expect on new rows.
        rows: how many rows were `used` and `dropped`, and their `effective` number.
        ties: sets of columns that determine each other.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> model = jhofd.fit(X, y)
    >>> model.terms[:3], model.labels[:3]
    ([(1,), (0,), (0, 2)], ['x1', 'x0', 'x0:x2'])
    >>> list(model.indices()), model.components(X[:5]).shape, model.predict(X[:5]).shape
    (['S', 'structural', 'correlative'], (5, 4), (5,))
    """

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

    def label(self, term: Term) -> str:
        """A term's name: its inputs' names, joined by colons."""
        return ":".join(self.names[i] for i in term)

    def _index(self, terms: Iterable[Term]) -> pd.Index:
        return pd.Index([self.label(term) for term in terms], dtype=str, name="term")

    def _summed(
        self, weigh: Callable[[list[Term]], np.ndarray], level: float
    ) -> dict[str, np.ndarray]:
        """Weighted sums of the indices, with intervals; `weigh` gives (terms, sums) weights."""
        sums = {"S": self.S @ weigh(self.terms)}
        if self.bootstrap:
            reach = half_width(self.bootstrap.S @ weigh(self.bootstrap.surrogate.terms), level)
            sums |= {"low": sums["S"] - reach, "high": sums["S"] + reach}
        return sums

    def indices(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each term: S = structural + correlative.

        A bootstrap adds `low` and `high` at that confidence level, and the share of replicates in
        which the term was `selected`.
        """
        table = {
            "S": self.S,
            "structural": self.structural,
            "correlative": self.S - self.structural,
        }
        if self.bootstrap:
            own = self.terms

            def pick(terms: list[Term]) -> np.ndarray:
                return np.array([[u == v for v in own] for u in terms], float).reshape(
                    len(terms), len(own)
                )

            table |= self._summed(pick, level)
            table["selected"] = self.bootstrap.selected.mean(0) @ pick(
                self.bootstrap.surrogate.terms
            )
        return pd.DataFrame(
            np.column_stack(list(table.values())), self._index(self.terms), list(table)
        )

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each input, in the table's order.

        `main` is its own index, `total` sums the terms that hold it, and `share` splits each
        interaction equally among its inputs. A bootstrap adds `low` and `high` for the share, and
        `main_low`, `main_high`, `total_low` and `total_high`.
        """
        candidates = self.bootstrap.surrogate.terms if self.bootstrap else []
        columns = sorted({i for term in self.terms + candidates for i in term})
        table = {}
        for kind, portion in [
            ("main", lambda k: k == 1),
            ("total", lambda k: 1),
            ("share", lambda k: 1 / k),
        ]:

            def weigh(terms: list[Term], portion: Callable = portion) -> np.ndarray:
                weights = [[portion(len(u)) * (i in u) for i in columns] for u in terms]
                return np.array(weights, float).reshape(len(terms), len(columns))

            for part, values in self._summed(weigh, level).items():
                name = kind if part == "S" else part if kind == "share" else f"{kind}_{part}"
                table[name] = np.zeros(len(self.names))
                table[name][columns] = values
        first = [name for name in ("main", "total", "share", "low", "high") if name in table]
        return pd.DataFrame(dict.fromkeys(first) | table, pd.Index(self.names, name="input"))

    def group_indices(
        self, groups: Mapping[str, Iterable[Input]], level: float = 0.95
    ) -> pd.DataFrame:
        """Indices summed within each named group of inputs, and between groups, as "a:b".

        An input in no group is a group of its own. A bootstrap adds `low` and `high`.
        """
        members = read_groups(groups, self.encoding)
        names = list(members)
        group_of = {i: k for k, inputs in enumerate(members.values()) for i in inputs}

        def key(term: Term) -> Term:
            return tuple(sorted({group_of.get(i, len(names) + i) for i in term}))

        keys = sorted(
            {(k,) for k in range(len(names))} | set(map(key, self.terms)), key=lambda u: (len(u), u)
        )

        def weigh(terms: list[Term]) -> np.ndarray:
            return np.array([[u == v for v in keys] for u in map(key, terms)], float).reshape(
                len(terms), len(keys)
            )

        every = [*names, *self.names]
        index = pd.Index([":".join(every[k] for k in u) for u in keys], name="group")
        return pd.DataFrame(self._summed(weigh, level), index)

    def _replicates(self) -> Bootstrap:
        if self.bootstrap is None:
            raise ValueError("this model has no bootstrap: fit it with bootstrap=1000, say")
        return self.bootstrap

    def draws(self) -> pd.DataFrame:
        """The bootstrap's indices: a row for each replicate, a column for each candidate term."""
        found = self._replicates()
        return pd.DataFrame(
            found.S, pd.Index(found.numbers, name="replicate"), self._index(found.surrogate.terms)
        )

    def selection(self) -> pd.Series:
        """How often the bootstrap selected each candidate term, those not in the model too."""
        found = self._replicates()
        rates = pd.Series(
            found.selected.mean(0), self._index(found.surrogate.terms), name="selected"
        )
        return rates.sort_values(ascending=False, kind="stable")

    def pair_scores(self) -> pd.Series:
        """The pairs that scored best in the search, selected or not, by their largest z-score."""
        scores = [score for _, score in self.best_pairs]
        return pd.Series(scores, self._index(pair for pair, _ in self.best_pairs), float, name="z")

    def path(self) -> pd.DataFrame:
        """The boosting steps: the round, the term proposed, the step, and the share left."""
        table = pd.DataFrame(vars(self.steps) | {"term": list(map(self.label, self.steps.term))})
        return table.set_axis(pd.RangeIndex(1, len(table) + 1))

    def predict(self, X: Any) -> np.ndarray:
        """The intercept plus all components at the rows of X, (m,); NaN for a missing input."""
        return self.predict_encoded(self.encoding.read(X, "X").values)

    def predict_encoded(self, values: np.ndarray) -> np.ndarray:
        """`predict`, for the values (inputs, m) that `encoding.read` gives."""
        return self.intercept + self.surrogate.total(
            self.encoding.standardise(values, self.surrogate.columns)
        )

    def components(self, X: Any) -> pd.DataFrame:
        """Each term's component at the rows of X: a column for each term."""
        rows = self.encoding.read(X, "X")
        values = self.surrogate.components(
            self.encoding.standardise(rows.values, self.surrogate.columns)
        )
        return pd.DataFrame(values.T, rows.index, self._index(self.terms))

    def term(self, inputs: Input | Sequence[Input]) -> Term:
        """The term with that label, or with those inputs by name or position."""
        if inputs in self.labels:
            return self.terms[self.labels.index(inputs)]
        if isinstance(inputs, str) and inputs not in self.names:
            inputs = inputs.split(":")
        term = tuple(sorted(self.encoding.positions(inputs)))
        if term not in self.terms:
            raise ValueError(f"the model has no term {self.label(term)!r}: see its `labels`")
        return term

    def effect(self, term: Input | Sequence[Input], X: Any, level: float = 0.95) -> pd.DataFrame:
        """One component's `value` at the rows of X; a bootstrap adds a band, `low` to `high`.

        X holds all the inputs, or only the term's own, in column order or by name.
        """
        term = self.term(term)
        own = self.encoding.only(term)
        rows = own.read(self.encoding.pick(X, term), "X")
        standard = own.standardise(rows.values, np.arange(len(term)))

        def inputs_of(surrogate: Surrogate) -> np.ndarray:
            values = np.zeros((len(surrogate.columns), standard.shape[1]))
            values[np.searchsorted(surrogate.columns, term)] = standard
            return values

        table = {
            "value": self.surrogate.components(inputs_of(self.surrogate))[self.terms.index(term)]
        }
        if self.bootstrap:
            drawn = self.bootstrap.surrogate
            reach = drawn.draws(inputs_of(drawn), term, lambda draws: half_width(draws, level))
            table |= {"low": table["value"] - reach, "high": table["value"] + reach}
        return pd.DataFrame(table, rows.index)

    def as_function(self) -> Callable[[jax.Array], jax.Array]:
        """The prediction as a pure JAX function of x (..., inputs), for jit, vmap and grad.

        A category is given by its position in `encoding.levels[column]`.
        """
        surrogate, count = self.surrogate, len(self.names)

        def predict(x: jax.Array) -> jax.Array:
            x = jnp.asarray(x, float)
            if x.shape[-1:] != (count,):
                raise ValueError(
                    f"x must have {count} inputs on its last axis, not shape {x.shape}"
                )
            if not surrogate.terms:
                return jnp.full(x.shape[:-1], self.intercept, x.dtype)
            self.encoding.require_digits(surrogate.columns, x.dtype)
            rows = self.encoding.standardise(x.reshape(-1, count).T, surrogate.columns)
            total = jax.tree.map(jnp.asarray, surrogate.expansion).components(rows).sum(0)
            return (self.intercept + surrogate.scale * total).reshape(x.shape[:-1])

        return predict

    def save(self, path: str | os.PathLike) -> None:
        """Write the model to one file, which `jhofd.load` reads."""
        from .._io.saving import save

        save(self, path)

    def summary(self) -> str:
        """The indices, how far to trust them, and anything that needs attention."""
        from .summary import as_text

        return as_text(self)

    __repr__ = summary

    def _repr_html_(self) -> str:
        from .summary import as_html

        return as_html(self)
