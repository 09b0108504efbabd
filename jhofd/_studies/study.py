"""The results of a simulation study."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .source import FRESH_BLOCKS

KEYS = ("problem", "p", "n", "method", "shrinkage")
MEASURES = (
    "power", "false_discoveries", "index_error", "component_error",
    "stated_r2", "true_r2", "coverage", "width",
)  # fmt: skip


def _standard_error(values: pd.Series) -> float:
    """Of a measure's mean. Replications that are scored on the same fresh rows are one cluster."""
    shared = values.name in ("component_error", "true_r2")
    clusters = values.index % FRESH_BLOCKS if shared else values.index
    sums = (values - values.mean()).groupby(clusters).sum()
    return sums.std() * np.sqrt(len(sums)) / (len(values) or np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `replicate` returns.

    Every table starts with the keys of the grid: `problem` and `p`, `n`, `method` and `shrinkage`,
    where these were given as lists. One value of each is a cell.

    Attributes:
        table: a row for each replication and term that it selected: `replication`, `term`, `S`,
            `structural` and `correlative`, and after a bootstrap `low` and `high`.
        runs: a row for each fit: `replication`, whether it `failed`, and those of its measures
            that `table` cannot give.
        truth: the exact indices by term, or None. Several problems give a dictionary of these,
            by (`problem`, `p`).

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
    >>> list(study.summary())
    ['truth', 'mean', 'bias', 'spread', 'rmse', 'selected']
    """

    table: pd.DataFrame
    runs: pd.DataFrame
    truth: Any

    @property
    def keys(self) -> list[str]:
        """The columns that tell the grid's cells apart."""
        return [key for key in KEYS if key in self.runs]

    @property
    def failed(self) -> int:
        """How many fits failed. They are in no table and no average."""
        return int(self.runs["failed"].sum())

    def cells(self) -> Iterator[tuple[dict[str, Any], "Study"]]:
        """Each cell's keys, and a study of that cell alone."""

        def part(frame: pd.DataFrame, place: dict[str, Any]) -> pd.DataFrame:
            # The default method has no shrinkage, and NaN equals nothing.
            same = [frame[key].isin([value]) for key, value in place.items()]
            return frame[np.all(same, axis=0)].drop(columns=self.keys)

        if not self.keys:
            yield {}, self
            return
        for place in self.runs[self.keys].drop_duplicates().to_dict("records"):
            truth = self.truth[place["problem"], place["p"]] if "problem" in place else self.truth
            yield place, Study(part(self.table, place), part(self.runs, place), truth)

    def _by_cell(self, describe: Callable[["Study"], pd.DataFrame]) -> pd.DataFrame:
        """Each cell's frame, with the keys put before its index."""
        if not self.keys:
            return describe(self)
        places, blocks = zip(*((place, describe(cell)) for place, cell in self.cells()))
        whole = pd.concat(blocks)
        keys = pd.DataFrame(places).iloc[np.repeat(range(len(blocks)), list(map(len, blocks)))]
        levels = [pd.Index(keys[key]) for key in self.keys]
        return whole.set_index(levels + [whole.index] * bool(whole.index.name))

    def draws(self, terms: list[str] | None = None) -> pd.DataFrame:
        """S with a row for each fit and a column for each term, zero where it was not selected."""
        labels = list(self.summary().index.unique("term")) if terms is None else terms
        return self._by_cell(lambda cell: cell._wide("S", labels))

    def _wide(self, column: str, terms: Any) -> pd.DataFrame:
        rows = pd.Index(self.runs["replication"][~self.runs["failed"]])
        chosen = self.table[self.table["term"].isin(terms)]
        wide = chosen.pivot_table(column, "replication", "term", "sum", observed=True)
        return wide.reindex(index=rows, columns=pd.Index(terms, name="term")).fillna(0.0)

    def _scored(self) -> pd.DataFrame:
        """The table with each row's truth, and how its interval fares against that."""
        table = self.table.assign(selected=1.0)
        if self.truth is not None:
            terms = table["term"].astype("category").cat
            table["truth"] = (
                self.truth.reindex(terms.categories).fillna(0.0).to_numpy()[terms.codes]
            )
        if "low" in table:
            table["width"] = table["high"] - table["low"]
            if self.truth is not None:
                table["coverage"] = table["truth"].between(table["low"], table["high"]) * 1.0
        return table

    def summary(self) -> pd.DataFrame:
        """Each term's `mean` index, its `spread`, and how often it was `selected`, in each cell.

        Where the `truth` is known, also its `bias` and `rmse`. After a bootstrap, the `coverage`
        and mean `width` of its interval, which is [0, 0] where the term was not selected.
        """
        return self._by_cell(Study._summary)

    def _summary(self) -> pd.DataFrame:
        count, table = (~self.runs["failed"]).sum() or np.nan, self._scored()
        columns = table.filter(["S", "selected", "coverage", "width"]).assign(
            square=table["S"] ** 2
        )
        means = columns.groupby(table["term"], observed=True).sum()
        means.index = means.index.astype(str)
        if self.truth is not None:
            means = means.reindex(means.index.union(self.truth.index), fill_value=0.0)
        means /= count
        mean, variance = means["S"], (means["square"] - means["S"] ** 2).clip(lower=0)
        found = {"mean": mean, "spread": np.sqrt(variance * count / (count - 1 or np.nan))}
        if self.truth is not None:
            truth = self.truth.reindex(means.index, fill_value=0.0)
            found = {"truth": truth, "mean": mean, "bias": mean - truth} | found
            found["rmse"] = np.sqrt(variance + found["bias"] ** 2)
            if "coverage" in means:
                means["coverage"] += (truth == 0) * (1 - means["selected"])
        summary = pd.DataFrame(found).join(means.filter(["selected", "coverage", "width"]))
        order = list(summary.columns[:2])
        return summary.rename_axis("term").sort_values(order, key=abs, ascending=False)

    def performance(self, smallest: float = 0.0) -> pd.DataFrame:
        """A row for each cell: each measure's mean, then its Monte Carlo standard error, `_se`.

        `power`, `coverage` and `width` are over the true terms whose index passes `smallest` in
        size. A measure that needs what is unknown, such as the truth, is left out.

        >>> import jhofd
        >>> problem = jhofd.problems.ishigami()
        >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
        >>> list(study.performance())[::2]
        ['power', 'false_discoveries', 'index_error', 'component_error', 'stated_r2', 'true_r2']
        """
        if not 0 <= smallest < np.inf:
            raise ValueError(f"smallest must be an index of 0 or more, not {smallest!r}")

        def describe(cell: Study) -> pd.DataFrame:
            measures = cell._measures(smallest)
            errors = {f"{name}_se": _standard_error(measures[name].dropna()) for name in measures}
            return pd.DataFrame([measures.mean().to_dict() | errors])

        found = self._by_cell(describe)
        return found.filter([name + end for name in MEASURES for end in ("", "_se")])

    def _measures(self, smallest: float) -> pd.DataFrame:
        """A row for each sound fit of one cell."""
        runs = self.runs[~self.runs["failed"]].set_index("replication").filter(MEASURES)
        if self.truth is None:
            return runs
        table, wanted = self._scored(), (self.truth.abs() > smallest).sum() or np.nan

        def total(values: pd.Series | pd.DataFrame) -> Any:
            return values.groupby(table["replication"]).sum().reindex(runs.index, fill_value=0.0)

        # A term that was not selected errs by its whole truth.
        excess = (table["S"] - table["truth"]).abs() - table["truth"].abs()
        runs["index_error"] = total(excess) + self.truth.abs().sum()
        counted = table[table["truth"].abs() > smallest].filter(["selected", "coverage", "width"])
        return runs.join(total(counted).rename(columns={"selected": "power"}) / wanted)

    def __repr__(self) -> str:
        count, more = self.runs["replication"].nunique(), ""
        if set(self.keys) - {"shrinkage"}:
            shown = self.performance().filter(MEASURES)
            more = "performance() adds standard errors, and summary() has each term."
        else:
            summary = self.summary()
            shown = (
                summary.groupby(self.keys, sort=False).head(8) if self.keys else summary.head(15)
            )
            if len(shown) < len(summary):
                more = f"summary() has {len(summary) - len(shown):,} more rows."
        lines = [
            f"Study of {count:,} replication{'s' * (count != 1)}",
            shown.to_string(float_format="{:z.4f}".format)
            if len(shown)
            else "No term was ever selected.",
            more,
            f"{self.failed:,} fits failed and were left out." if self.failed else "",
        ]
        return "\n\n".join(filter(None, lines))
