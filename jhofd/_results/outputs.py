"""The models of several outputs that share their inputs."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .components import Term
from .model import Input, Model, half_width, read_groups


@dataclass(frozen=True, eq=False, repr=False)
class Models(Mapping[str, Model]):
    """What `fit` returns for a y of shape (n, k): a `Model` for each output, by name or position.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> models = jhofd.fit(X, {"ishigami": y, "line": X[:, 2]})
    >>> models["line"].labels, models.predict(X).shape
    (['x2'], (1000, 2))
    """

    models: tuple[Model, ...]

    def __getitem__(self, output: str | int) -> Model:
        if isinstance(output, int | np.integer) and -len(self) <= output < len(self):
            return self.models[output]
        return self._by_name[str(output)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self.models)

    @functools.cached_property
    def _by_name(self) -> dict[str, Model]:
        return {model.target: model for model in self.models}

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs' names."""
        return self.models[0].names

    @property
    def constant_outputs(self) -> list[str]:
        """The outputs that never vary. Their models have no terms."""
        return [model.target for model in self.models if not model.surrogate.scale]

    def _stacked(self, method: str, *arguments: Any) -> pd.DataFrame:
        tables = {name: getattr(model, method)(*arguments) for name, model in self.items()}
        return pd.concat(tables, names=["output"])

    def indices(self, level: float = 0.95) -> pd.DataFrame:
        """Each output's `Model.indices`, labelled by output and term."""
        return self._stacked("indices", level)

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        """Each output's `Model.importance`, labelled by output and input."""
        return self._stacked("importance", level)

    def group_indices(
        self, groups: Mapping[str, Iterable[Input]], level: float = 0.95
    ) -> pd.DataFrame:
        """Each output's `Model.group_indices`, labelled by output and group."""
        return self._stacked("group_indices", read_groups(groups, self[0].encoding), level)

    def aggregate(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's indices averaged over the outputs, weighted by their variances."""
        largest = max(model.surrogate.scale for model in self.models)
        varying = [
            (m, (m.surrogate.scale / largest) ** 2) for m in self.models if m.surrogate.scale
        ]
        terms = sorted({term for model in self.models for term in model.terms})
        place = {term: k for k, term in enumerate(terms)}

        def average(parts: list[tuple[list[Term], np.ndarray, np.ndarray]]) -> np.ndarray:
            """Of each output's (terms, indices (r, terms), variance (r, 1))."""
            total = np.zeros((len(parts[0][1]), len(terms) + 1))  # the last takes other candidates
            for own, shares, variance in parts:
                total[:, [place.get(term, -1) for term in own]] += shares * variance
            return total[:, :-1] / sum(variance for *_, variance in parts)

        S, structural = average(
            [
                (m.terms, np.stack([m.S, m.structural]), np.array(w * m.relative_variance))
                for m, w in varying
            ]
        )
        table = {"S": S, "structural": structural, "correlative": S - structural}
        if drawn := [(m.bootstrap, w) for m, w in varying if m.bootstrap]:
            common = functools.reduce(np.intersect1d, (b.numbers for b, _ in drawn))
            rows = [np.isin(b.numbers, common) for b, _ in drawn]
            draws = average(
                [
                    (b.surrogate.terms, b.S[r], w * b.variance[r, None])
                    for (b, w), r in zip(drawn, rows)
                ]
            )
            table |= {"low": S - half_width(draws, level), "high": S + half_width(draws, level)}
        index = pd.Index(list(map(self.models[0].label, terms)), dtype=str, name="term")
        return pd.DataFrame(table, index).sort_values("S", ascending=False, kind="stable")

    def predict(self, X: Any) -> np.ndarray:
        """Every output at the rows of X, (m, k)."""
        values = self.models[0].encoding.read(X, "X").values
        return np.stack([model.predict_encoded(values) for model in self.models], 1)

    def save(self, path: str | os.PathLike) -> None:
        """Write all the models to one file, which `jhofd.load` reads."""
        from .._io.saving import save

        save(self, path)

    def summary(self) -> str:
        """The aggregate indices, how far to trust them, and what needs attention."""
        from .summary import as_text

        return as_text(self)

    __repr__ = summary

    def _repr_html_(self) -> str:
        from .summary import as_html

        return as_html(self)
