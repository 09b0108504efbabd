"""A fitted model of one output, and the tables that can be read from it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from .._data.columns import Columns, Encoding
from .._data.measure import Measure
from .._data.options import seed_number, whole_number
from .._data.rows import FEWEST_ROWS
from .._runtime.integrals.copula import Copula
from . import fitted, saving, summary
from .components import BLOCK_ROWS, Bootstrap, Surrogate, Term
from .emulation import proposal
from .emulation.decoding import as_given
from .emulation.events import Event, Probability
from .fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd

Input = str | int

CONDITIONAL = ("first", "total", "shapley", "pme")
REST = "(rest)"


def frame(data: Any, index: Any = None, columns: Any = None) -> pd.DataFrame:
    """A data frame. Only tables need pandas, which takes a while to import."""
    import pandas as pd

    return pd.DataFrame(data, index, columns)


def labelled(labels: Iterable[str], name: str) -> pd.Index:
    """A named index of text."""
    import pandas as pd

    return pd.Index(list(labels), dtype=str, name=name)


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


class Model(Fitted):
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

    def _index(self, terms: Iterable[Term]) -> pd.Index:
        return labelled(map(self.label, terms), "term")

    def indices(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each term: S = structural + correlative.

        A bootstrap adds `low` and `high` at that confidence level, and the share of replicates in
        which the term was `selected`.
        """
        return frame(fitted.term_columns(self, level), self._index(self.terms)).astype(float)

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each input, in the table's order.

        `main` is its own index, `total` sums the terms that hold it, and `share` splits each
        interaction equally among its inputs. A bootstrap adds `low` and `high` for the share, and
        `main_low`, `main_high`, `total_low` and `total_high`. `total_bound` is the most that the
        total could be, were all that the model missed due to that input.
        """
        return frame(fitted.input_columns(self, level), labelled(self.names, "input"))

    def sensitivity(
        self,
        level: float = 0.95,
        *,
        groups: Mapping[str, Iterable[Input]] | None = None,
        X: Any = None,
        weights: Any = None,
        above: float | None = None,
        below: float | None = None,
    ) -> pd.DataFrame:
        """What knowing or fixing each input would do, as shares of the output's variance.

        `first` is what knowing that input alone would explain, and `total` what would be lost if
        all others were known but not that one. `shapley` shares the explained variance out among
        all inputs that carry information, and `pme`, the proportional marginal effect, among
        those that the function uses. `total_bound` is the most that the total could be, were all
        that the model missed due to that input.

        Args:
            level: of the intervals that a bootstrap adds, such as `shapley_low`, `shapley_high`.
            groups: sets of inputs that count as one. An input in no group keeps its own row.
            X: rows of inputs on which to take the indices, in place of the fit's. A loaded model
                needs them for `groups`, and one from a file of format 1 always does.
            weights: sampling weights of the rows of X.
            above: a limit. The table is then that of the event that the output exceeds it, and
                has neither `pme` nor `total_bound`.
            below: likewise, for an output under the limit.
        """
        event = None if above is None and below is None else Event.of(above, below)
        members = read_groups({} if groups is None else groups, self.encoding)
        player = np.arange(len(members), len(members) + len(self.names))
        for k, inputs in enumerate(members.values()):
            player[inputs] = k
        listed = np.union1d(np.arange(len(members)), player)
        player = np.searchsorted(listed, player)
        if X is None and weights is None and not (members or event) and self.conditional:
            found = self.conditional
        else:
            found = self.conditional_on(self._measure(X, weights), player, event)

        def spread(values: np.ndarray) -> np.ndarray:
            every = np.zeros((*values.shape[:-1], len(listed)))
            every[..., found.players] = values
            return every

        table = dict(zip(CONDITIONAL, spread(found.estimate)))
        varies = np.isin(np.arange(len(listed)), np.delete(player, list(self.constant_inputs)))
        if self.bootstrap and found.draws is not None:
            ends = self.bootstrap.interval(found.estimate[:3], found.draws, level)
            for name, low, high in zip(CONDITIONAL, *map(spread, ends)):
                table[f"{name}_low"] = low.clip(0, 1)
                table[f"{name}_high"] = high.clip(self.detection_limit * varies, 1)
        if event is None:
            highest = table.get("total_high", table["total"])
            table["total_bound"] = fitted.total_bound(self, highest) * varies
        names = [*members, *self.names]
        return frame(table, labelled((names[k] for k in listed), "group" if members else "input"))

    def probability(
        self,
        *,
        above: float | None = None,
        below: float | None = None,
        level: float = 0.95,
        X: Any = None,
        weights: Any = None,
    ) -> Probability:
        """The chance that the output, with its noise, is `above` a limit or `below` one.

        It is taken under the fit's law, or on its reference or rows, or on the weighted rows of X.
        `float()` of the result is the estimate, and a bootstrap adds its `low` and `high`.
        """
        event = Event.of(above, below)
        estimate, draws = self.subject.probability(self._measure(X, weights), event)
        found = Probability(summary.printable(event.describe(self.target)), estimate)
        return found if draws is None else found.with_interval(draws, self._replicates(), level)

    def propose(
        self, k: int, *, above: float | None = None, below: float | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The k runs to make next, for a fit under a `Law`: those that should improve it most.

        With a limit, `above` or `below`, they serve the chance of passing it.
        """
        event = None if above is None and below is None else Event.of(above, below)
        if self.copula is None:
            raise ValueError("proposing runs needs the inputs' law: fit with reference=Law(...)")
        count = whole_number("k", k, 1, proposal.MOST_RUNS)
        rng = np.random.default_rng([seed_number(seed), self.rows.used])
        X = proposal.next_runs(self.function, self.copula, count, event, rng)
        return frame(as_given(self.encoding, X))

    def on_link_scale(self) -> Model:
        """For a yes-or-no output or a count: the model of its log odds, or of its log rate."""
        if self.link is None:
            raise ValueError(f"{self.target!r} was not fitted as a yes-or-no output or a count")
        return as_model(self.link)

    def _read(self, X: Any) -> Columns:
        return self.encoding.read(X, "X", self.function.acting.tolist())

    def _measure(self, X: Any, weights: Any) -> Measure | Copula:
        if X is None:
            if weights is not None:
                raise ValueError("weights are those of the rows of X: pass X too")
            if own := self.copula or self.measure:
                return own
            raise ValueError(
                "a loaded model holds no rows, and this needs some: "
                "pass the inputs, as in sensitivity(X=X)"
            )
        values = self._read(X).values
        w = np.ones(values.shape[1]) if weights is None else np.asarray(weights, float).ravel()
        if len(w) != values.shape[1] or not (np.isfinite(w) & (w >= 0)).all():
            raise ValueError("weights must hold a number, zero or more, for each row of X")
        kept = np.isfinite(self.predict_encoded(values)) & (w > 0)
        if kept.sum() < FEWEST_ROWS:
            raise ValueError(f"X has {kept.sum()} usable rows, and the indices need {FEWEST_ROWS}")
        columns = np.delete(np.arange(len(self.names)), list(self.constant_inputs))
        rows = self.encoding.standardise(values[:, kept], columns)
        return Measure(rows, w[kept] / w[kept].sum(), columns[:, None].tolist())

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
            return fitted.matching(list(map(key, terms)), keys)

        every = fitted.as_factors([*names, *self.names])
        index = labelled((":".join(every[k] for k in u) for u in keys), "group")
        return frame(fitted.summed(self, weigh, level), index)

    def _replicates(self) -> Bootstrap:
        if self.bootstrap is None:
            raise ValueError("this model has no bootstrap: fit it with bootstrap=1000, say")
        return self.bootstrap

    def draws(self) -> pd.DataFrame:
        """The bootstrap's indices: a row for each replicate, a column for each candidate term."""
        found = self._replicates()
        table = frame(found.S, found.numbers, self._index(found.surrogate.terms))
        return table.rename_axis("replicate")

    def selection(self) -> pd.Series:
        """How often the bootstrap selected each candidate term, those not in the model too."""
        found = self._replicates()
        rates = frame({"selected": found.selected.mean(0)}, self._index(found.surrogate.terms))
        return rates["selected"].sort_values(ascending=False, kind="stable")

    def pair_scores(self) -> pd.Series:
        """The pairs that scored best in the search, selected or not, by their largest z-score."""
        scores = np.array([score for _, score in self.best_pairs], float)
        return frame({"z": scores}, self._index(pair for pair, _ in self.best_pairs))["z"]

    def path(self) -> pd.DataFrame:
        """The boosting steps: the round, the term proposed, the step, and the share left."""
        steps = vars(self.steps) | {"term": list(map(self.label, self.steps.term))}
        return frame(steps, range(1, len(self.steps.term) + 1))

    def predict(self, X: Any) -> np.ndarray:
        """The intercept plus all components at the rows of X, (m,); NaN for a missing input."""
        return self.predict_encoded(self._read(X).values)

    def predict_encoded(self, values: np.ndarray) -> np.ndarray:
        """`predict`, for the values (inputs, m) that `encoding.read` gives."""
        columns = self.function.columns
        X, lacking = self._split_gaps(self.encoding.standardise(values, columns))
        lost = lacking[np.searchsorted(columns, self.function.acting)].any(0)
        return np.where(lost, np.nan, self.function.values(X))

    def _split_gaps(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows to evaluate, and their missing cells, of which none if "missing" is a value."""
        lacking = np.isnan(X) & (not self.encoding.gaps)
        return np.where(lacking, 0, X), lacking

    def components(self, X: Any) -> pd.DataFrame:
        """Each term's component at the rows of X: a column for each term.

        If the surrogate holds more than the terms do, a last column, "(rest)", has that part.
        """
        rows, labels = self._read(X), self.labels
        columns = self.surrogate.columns
        standard, lacking = self._split_gaps(self.encoding.standardise(rows.values, columns))
        values = self.surrogate.components(standard)
        for own, term in zip(values, self.terms):
            own[lacking[np.searchsorted(columns, term)].any(0)] = np.nan
        if self.rest:
            rest = self.predict_encoded(rows.values) - self.intercept - values.sum(0)
            values, labels = np.vstack([values, rest]), [*labels, REST]
        return frame(values.T, rows.index, labelled(labels, "term"))

    def contributions(self, X: Any) -> pd.DataFrame:
        """What each input adds to the intercept at the rows of X: a column for each input.

        That is its main effect, and an equal part of each interaction that holds it.
        """
        components = self.components(X)
        found = np.zeros((len(self.names), len(components)))
        for term, values in zip(self.terms, components.to_numpy().T):
            found[list(term)] += values / len(term)
        if self.rest:
            found += np.outer(self.rest.portions, components.iloc[:, -1])
        return frame(found.T, components.index, labelled(self.names, "input"))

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
        standard, lacking = self._split_gaps(own.standardise(rows.values, np.arange(len(term))))

        def inputs_of(surrogate: Surrogate) -> np.ndarray:
            values = np.zeros((len(surrogate.columns), standard.shape[1]))
            values[np.searchsorted(surrogate.columns, term)] = standard
            return values

        value = self.surrogate.components(inputs_of(self.surrogate))[self.terms.index(term)]
        table = {"value": value}
        if drawn := self.bootstrap:
            points, step = inputs_of(drawn.surrogate), BLOCK_ROWS[-1]
            ends = [
                drawn.interval(value[at], drawn.surrogate.draws(points[:, at], term), level)
                for at in (slice(k, k + step) for k in range(0, len(value) or 1, step))
            ]
            table["low"], table["high"] = np.concatenate(ends, 1)
        return frame(table, rows.index).mask(np.tile(lacking.any(0), (len(table), 1)).T)

    def as_function(self) -> Callable[[jax.Array], jax.Array]:
        """The prediction as a pure JAX function of x (..., inputs), for jit, vmap and grad.

        A category is given by its position in `encoding.levels[column]`.
        """
        function, count = self.function, len(self.names)

        def predict(x: jax.Array) -> jax.Array:
            x = jnp.asarray(x, float)
            if x.shape[-1:] != (count,):
                raise ValueError(
                    f"x must have {count} inputs on its last axis, not shape {x.shape}"
                )
            self.encoding.require_digits(function.acting, x.dtype)
            rows = self.encoding.standardise(x.reshape(-1, count).T, function.columns)
            return function.traced(rows).reshape(x.shape[:-1])

        return predict

    def save(self, path: str | os.PathLike) -> None:
        """Write the model to one file, which `jhofd.load` reads."""
        saving.save([self], False, path)

    def summary(self) -> str:
        """The indices, how far to trust them, and anything that needs attention."""
        return summary.as_text(self)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


def as_model(fit: Fitted) -> Model:
    """The same fields, with a model's tables."""
    if isinstance(fit, Model):
        return fit
    return Model(**{field.name: getattr(fit, field.name) for field in fields(fit)})
