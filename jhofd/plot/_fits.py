"""A fit of `jhofd.core`, read as the plots read a `Model`."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._data.columns import Encoding, as_table
from .._results.components import Term
from .._results.model import Model
from .._results.outputs import Models


def one_model(fit: Any, X: Any = None) -> Model:
    """A `Model`, or what passes for one in a plot. X gives a core fit its names and indices."""
    if isinstance(fit, Models):
        raise TypeError(f"this plot shows one output: pass models[{next(iter(fit))!r}], say")
    if isinstance(fit, Model):
        return fit
    if not hasattr(fit, "components"):
        raise TypeError(f"a plot takes a Model or a fit of jhofd.core, not {type(fit).__name__}")
    if np.ndim(fit.intercept):
        raise ValueError("this is a batch of fits: take one with jax.tree.map(lambda a: a[0], fit)")
    return CoreModel(fit, None if X is None else as_table(X, "X"))


class CoreModel(Model):
    """Only as much of a model as the plots read."""

    bootstrap, target = None, "y"
    __repr__ = object.__repr__

    def __init__(self, fit: Any, X: Any) -> None:
        self.fit, self.X = fit, X

    @cached_property
    def encoding(self) -> Encoding:
        count = 1 + int(np.max(self.fit.terms)) if self.X is None else self.X.shape[1]
        named = isinstance(self.X, pd.DataFrame)
        names = tuple(map(str, self.X) if named else (f"x{i}" for i in range(count)))
        return Encoding(names, named, np.zeros(count), np.ones(count), {})

    @cached_property
    def _slots(self) -> dict[Term, int]:
        slots = enumerate(np.asarray(self.fit.terms).tolist())
        return {tuple(i for i in term if i >= 0): k for k, term in slots if term[0] >= 0}

    @property
    def terms(self) -> list[Term]:
        return list(self._slots)

    @property
    def intercept(self) -> float:
        return float(self.fit.intercept)

    @property
    def r2(self) -> float:
        return float(getattr(self.fit, "r2", np.nan))

    @property
    def S(self) -> np.ndarray:
        return self.indices()["S"].to_numpy()

    def indices(self, level: float = 0.95) -> pd.DataFrame:
        if self.X is None and not hasattr(self.fit, "S"):
            raise ValueError("this fit holds no indices: pass the rows to take them on, as X=X")
        found = self.fit if self.X is None else self.fit.indices(np.asarray(self.X))
        S, structural = np.array([found.S, found.structural], float)[:, list(self._slots.values())]
        table = {"S": S, "structural": structural, "correlative": S - structural}
        return pd.DataFrame(table, self.labels)

    def predict_encoded(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.fit.predict(values.T), float)

    def components(self, X: Any) -> pd.DataFrame:
        rows = self.encoding.read(X, "X")
        values = np.asarray(self.fit.components(rows.values.T), float)
        return pd.DataFrame(values[:, list(self._slots.values())], rows.index, self.labels)

    def effect(self, term: Any, X: Any, level: float = 0.95) -> pd.DataFrame:
        every = pd.DataFrame(X).reindex(columns=self.names, fill_value=0.0)
        return pd.DataFrame(
            {"value": self.components(every).iloc[:, self.terms.index(tuple(term))]}
        )
