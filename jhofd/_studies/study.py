"""The results of a simulation study."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .checkpoint import Chunk


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `replicate` returns.

    Attributes:
        table: a row for each replication and term that it selected: `replication`, `term`, `S`,
            `structural` and `correlative`. A sweep adds `shrinkage`.
        runs: a row for each fit: `replication`, `shrinkage` in a sweep, and whether it `failed`.
        truth: the exact indices by term, or None.

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
    >>> list(study.summary())
    ['truth', 'mean', 'bias', 'spread', 'rmse', 'selected']
    """

    table: pd.DataFrame
    runs: pd.DataFrame
    truth: pd.Series | None

    @property
    def _settings(self) -> list[str]:
        return ["shrinkage"] * ("shrinkage" in self.runs)

    @property
    def failed(self) -> int:
        """How many fits failed. They are in no table and no average."""
        return int(self.runs["failed"].sum())

    def draws(self, terms: list[str] | None = None) -> pd.DataFrame:
        """S with a row for each fit and a column for each term, zero where it was not selected."""
        keys = [*self._settings, "replication"]
        if terms is None:
            terms = list(self.summary().index.unique("term"))
        rows = self.runs[~self.runs["failed"]].set_index(keys).index
        chosen = self.table[self.table["term"].isin(terms)]
        wide = chosen.pivot_table("S", keys, "term", "sum", observed=True)
        return wide.reindex(index=rows, columns=pd.Index(terms, name="term")).fillna(0.0)

    def summary(self) -> pd.DataFrame:
        """Each term's `mean` index, its `spread`, and how often it was `selected`.

        Where the `truth` is known, also its `bias` and `rmse`.
        A sweep has a block for each shrinkage.
        """
        if not self._settings:
            return self._summarise(self.table, self.runs)
        blocks = {
            value: self._summarise(self.table[self.table["shrinkage"] == value], runs)
            for value, runs in self.runs.groupby("shrinkage", sort=False)
        }
        return pd.concat(blocks, names=["shrinkage"])

    def _summarise(self, table: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
        count = int((~runs["failed"]).sum())
        powers = pd.DataFrame({power: table["S"] ** power for power in range(3)})
        sums = powers.groupby(table["term"], observed=True).sum()
        sums.index = sums.index.astype(str)
        if self.truth is not None:
            sums = sums.reindex(sums.index.union(self.truth.index), fill_value=0.0)
        mean = sums[1] / count
        variance = (sums[2] / count - mean**2).clip(lower=0)
        found = {"mean": mean, "spread": np.sqrt(variance * count / (count - 1 or np.nan))}
        if self.truth is not None:
            truth = self.truth.reindex(sums.index, fill_value=0.0)
            found = {"truth": truth, "mean": mean, "bias": mean - truth} | found
            found["rmse"] = np.sqrt(variance + found["bias"] ** 2)
        summary = pd.DataFrame(found | {"selected": sums[0] / count}).rename_axis("term")
        return summary.sort_values(list(summary.columns[:2]), key=abs, ascending=False)

    def __repr__(self) -> str:
        summary = self.summary()
        shown = (
            summary.groupby(self._settings, sort=False).head(8)
            if self._settings
            else summary.head(15)
        )
        lines = [
            f"Study of {self.runs['replication'].nunique():,} replications",
            shown.to_string(float_format="{:z.4f}".format)
            if len(shown)
            else "No term was ever selected.",
        ]
        if len(shown) < len(summary):
            lines.append(f"summary() has {len(summary) - len(shown):,} more rows.")
        if self.failed:
            lines.append(f"{self.failed:,} fits failed and were left out.")
        return "\n\n".join(lines)


def _label(term: Sequence[int], names: Sequence[str]) -> str:
    return ":".join(names[i] for i in sorted(term) if i >= 0)


def read_truth(truth: Mapping[Any, float], names: Sequence[str]) -> pd.Series:
    """Exact indices by label, from a mapping whose keys are labels or tuples of positions."""
    known = {key: i for i, name in enumerate(names) for key in (i, name)}
    found = {}
    for term, S in truth.items():
        inputs = term.split(":") if isinstance(term, str) else np.ravel(term).tolist()
        if not all(i in known for i in inputs):
            raise ValueError(
                f"truth has the term {term!r}, but the inputs are {names[0]!r} to {names[-1]!r}, "
                f"at positions 0 to {len(names) - 1}"
            )
        found[_label([known[i] for i in inputs], names)] = S
    return pd.Series(found, dtype=float)


def tabulate(
    done: Chunk,
    count: int,
    names: Sequence[str],
    truth: pd.Series | None,
    sweep: np.ndarray | None,
) -> Study:
    """The study of `count` replications, for each shrinkage of a `sweep`."""

    def keys(fits: np.ndarray) -> dict[str, np.ndarray]:
        return ({} if sweep is None else {"shrinkage": sweep[fits // count]}) | {
            "replication": fits % count
        }

    if done.failed.all():
        raise ValueError(
            "every replication failed: its sample has a constant y, or values that are not finite"
        )
    if done.failed.any():
        warnings.warn(
            f"{done.failed.sum()} of {len(done.fits)} fits failed and were left out", stacklevel=4
        )
    rows, runs = np.argsort(done.fit, kind="stable"), np.argsort(done.fits)
    shape = (len(names) + 1,) * done.terms.shape[1]
    codes, distinct = pd.factorize(
        np.ravel_multi_index(tuple(done.terms[rows].T + 1), shape), sort=True
    )
    labels = [_label(term, names) for term in np.transpose(np.unravel_index(distinct, shape)) - 1]
    S, structural = done.S[rows].astype(float), done.structural[rows].astype(float)
    columns = {
        "term": pd.Categorical.from_codes(codes, labels),
        "S": S,
        "structural": structural,
        "correlative": S - structural,
    }
    return Study(
        table=pd.DataFrame(keys(done.fit[rows]) | columns),
        runs=pd.DataFrame(keys(done.fits[runs]) | {"failed": done.failed[runs]}),
        truth=truth,
    )
