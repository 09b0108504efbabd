"""From a grid's finished fits to the tables of a `Study`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data.options import warn
from .._results.fitted import as_factors
from .grid import Cell, Term
from .running import Chunk
from .study import KEYS, Study
from .trials import SCORES


def _label(term: Sequence[int], factors: Sequence[str]) -> str:
    return ":".join(factors[i] for i in term)


def _tables(cell: Cell, done: Chunk, intervals: bool) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
    """One cell's table, runs and truth."""
    factors, shape = as_factors(cell.source.names), (cell.source.p + 1,) * done.terms.shape[1]
    codes, distinct = pd.factorize(np.ravel_multi_index(tuple(done.terms.T + 1), shape), sort=True)
    rows = np.transpose(np.unravel_index(distinct, shape)) - 1
    terms: list[Term] = [tuple(sorted(row[row >= 0].tolist())) for row in rows]
    S, structural = done.S.astype(float), done.structural.astype(float)
    table = {
        "replication": done.fit,
        "term": pd.Categorical.from_codes(codes, [_label(term, factors) for term in terms]),
        "S": S,
        "structural": structural,
        "correlative": S - structural,
    } | (dict(zip(("low", "high"), done.ends.T.astype(float))) if intervals else {})
    runs, truth = {"replication": done.fits, "failed": done.failed}, None
    if cell.truth is not None:
        truth = pd.Series({_label(u, factors): S for u, S in cell.truth.items()}, dtype=float)
        real = [set(term) for term, S in cell.truth.items() if S]
        false = np.array([not any(set(term) <= whole for whole in real) for term in terms], float)
        counts = np.bincount(done.fit, false[codes], len(done.fits))
        runs["false_discoveries"] = np.where(done.failed, np.nan, counts)
    scores = zip(SCORES, done.scores.T.astype(float))
    runs |= {name: values for name, values in scores if not np.isnan(values).all()}
    return pd.DataFrame(cell.keys | table), pd.DataFrame(cell.keys | runs), truth


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(frames, ignore_index=True)
    return whole[[*(key for key in KEYS if key in whole), *(c for c in whole if c not in KEYS)]]


def tabulate(cells: Sequence[Cell], starts: np.ndarray, done: Chunk, intervals: bool) -> Study:
    """The study of cells whose fits are numbered from `starts`."""
    if done.failed.all():
        raise ValueError(
            "every replication failed: its sample has a constant y, or values that are not finite"
        )
    if done.failed.any():
        warn(f"{done.failed.sum()} of {len(done.fits)} fits failed and were left out")
    parts = map(done.between, starts, starts[1:])
    tables, runs, truths = zip(*(_tables(*pair, intervals) for pair in zip(cells, parts)))
    truth = truths[0]
    if "problem" in cells[0].keys:
        truth = {(cell.keys["problem"], cell.keys["p"]): t for cell, t in zip(cells, truths)}
    return Study(_stacked(tables).astype({"term": "category"}), _stacked(runs), truth)
