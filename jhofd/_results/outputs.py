"""The models of several outputs that share their inputs."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.options import one_of
from . import fitted, saving, summary
from .model import Input, Model, as_model, frame, labelled, read_groups

if TYPE_CHECKING:
    import pandas as pd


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

    @property
    def curve(self) -> np.ndarray | None:
        """Each output's place on a numeric axis if together they are one curve, and else None."""
        return fitted.curve_axis(self)

    @property
    def weighting(self) -> str:
        """How summaries and plots weigh the outputs: "variance" for a curve, and else "equal"."""
        return fitted.default_weights(self)

    def _stacked(self, method: str, *arguments: Any, **options: Any) -> pd.DataFrame:
        import pandas as pd

        tables = {name: getattr(m, method)(*arguments, **options) for name, m in self.items()}
        return pd.concat(tables, names=["output"])

    def shares(self) -> pd.DataFrame:
        """A row for each output and a column for each input: its `share` in `importance`."""
        index, columns = labelled(self, "output"), labelled(self.names, "input")
        return frame(fitted.shares(self.models), index, columns)

    def indices(self, level: float = 0.95) -> pd.DataFrame:
        """Each output's `Model.indices`, labelled by output and term."""
        return self._stacked("indices", level)

    def importance(self, level: float = 0.95) -> pd.DataFrame:
        """Each output's `Model.importance`, labelled by output and input."""
        return self._stacked("importance", level)

    def sensitivity(self, level: float = 0.95, **options: Any) -> pd.DataFrame:
        """Each output's `Model.sensitivity`, labelled by output and input."""
        if options.get("groups") is not None:
            options["groups"] = read_groups(options["groups"], self[0].encoding)
        return self._stacked("sensitivity", level, **options)

    def probability(self, **options: Any) -> pd.DataFrame:
        """Each output's `Model.probability`: its `estimate`, and any `low` and `high`."""
        found = [vars(model.probability(**options)) for model in self.models]
        return frame(found, labelled(self, "output"), ["estimate", "low", "high"]).dropna(
            axis=1, how="all"
        )

    def group_indices(
        self, groups: Mapping[str, Iterable[Input]], level: float = 0.95
    ) -> pd.DataFrame:
        """Each output's `Model.group_indices`, labelled by output and group."""
        return self._stacked("group_indices", read_groups(groups, self[0].encoding), level)

    def aggregate(self, level: float = 0.95, *, weights: str = "variance") -> pd.DataFrame:
        """Each term's indices averaged over the outputs.

        `weights` is "variance", for outputs in one unit, or "equal", which no unit can change.
        """
        one_of("weights", weights, fitted.WEIGHTINGS)
        terms, table = fitted.aggregate(self.models, weights, level)
        return frame(table, labelled(map(self.models[0].label, terms), "term"))

    def predict(self, X: Any) -> np.ndarray:
        """Every output at the rows of X, (m, k)."""
        used = sorted({i for model in self.models for i in model.function.acting.tolist()})
        values = self.models[0].encoding.read(X, "X", used).values
        return np.stack([model.predict_encoded(values) for model in self.models], 1)

    def save(self, path: str | os.PathLike) -> None:
        """Write all the models to one file, which `jhofd.load` reads."""
        saving.save(self.models, True, path)

    def summary(self) -> str:
        """Each input's share of each output, how far to trust it, and what needs attention."""
        return summary.as_text(self)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


def load(path: str | os.PathLike) -> Any:
    """Read the `Model` or `Models` that `save` wrote, on any device. No code in the file is run.

    Raises:
        ValueError: if the file is damaged, is not a model, or has a newer format.

    >>> import jhofd, tempfile
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> model = jhofd.fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/ishigami.jhofd")
    ...     loaded = jhofd.load(f"{folder}/ishigami.jhofd")
    >>> loaded.indices().equals(model.indices())
    True
    """
    fits, several = saving.load(path)
    models = tuple(map(as_model, fits))
    return Models(models) if several else models[0]
