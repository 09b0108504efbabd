"""From the user's X, y and weights to checked, standardised arrays in a canonical order."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ._columns import MOST_LEVELS, Columns, Encoding, read_columns
from .core.splines import sketch

FEWEST_ROWS = 10
MISSING = ("drop", "raise")


@dataclass(frozen=True)
class Rows:
    """What became of the table's rows."""

    used: int
    effective: float
    """As many equally weighted rows would carry the same information."""
    dropped: int
    """For a missing value."""
    missing: dict[str, int]
    """Missing values by column."""
    reference: int = 0


@dataclass(frozen=True)
class Table:
    """Inputs are free of units, constants and copies, and ordered by their correlation with y.

    That order makes every later tie break the same way, however the user's columns were arranged.
    """

    encoding: Encoding
    X: np.ndarray
    """(inputs, n)."""
    sketches: np.ndarray
    sources: list[list[int]]
    """For each input, the user's column and its exact copies."""
    constant: tuple[int, ...]
    Y: np.ndarray
    """(outputs, n), each with mean zero and variance one, or all zero if it is constant."""
    outputs: tuple[str, ...]
    y_mean: np.ndarray
    y_scale: np.ndarray
    weights: np.ndarray
    """(n,), summing to one."""
    rows: Rows

    @property
    def columns(self) -> np.ndarray:
        """The user's column that stands for each input."""
        return np.array([copies[0] for copies in self.sources], int)

    @cached_property
    def inputs(self) -> np.ndarray:
        """The input behind each of the user's columns; -1 for a constant one."""
        inputs = np.full(len(self.encoding.names), -1)
        for i, copies in enumerate(self.sources):
            inputs[copies] = i
        return inputs

    @cached_property
    def levels(self) -> np.ndarray:
        """How many categories each input has; 0 for a numeric one."""
        return np.array([len(self.encoding.levels.get(copies[0], ())) for copies in self.sources])


def _read_weights(weights: Any) -> Columns:
    found = read_columns(weights, "weights", categorical=())
    if len(found.values) != 1:
        raise ValueError(f"weights must be one column, not {len(found.values)}")
    found = replace(found, names=found.names if found.named else ("weights",))
    if (found.values < 0).any():
        raise ValueError(
            f"weights must not be negative, as in {found.where(0, np.nanargmin(found.values))}"
        )
    return found


def _check_alignment(parts: dict[str, Columns]) -> None:
    inputs = parts["X"]
    for what, part in parts.items():
        if not len(part.values):
            raise ValueError(f"{what} has no columns")
        if part.values.shape[1] != inputs.values.shape[1]:
            raise ValueError(
                f"X has {inputs.values.shape[1]} rows but {what} has {part.values.shape[1]}: "
                "give one row of each for every run"
            )
        ours, theirs = inputs.index, part.index
        if (
            ours is not None
            and theirs is not None
            and not ours.equals(theirs)
            and theirs.isin(ours).all()
        ):
            raise ValueError(
                f"X and {what} have the same row labels in another order: align them with "
                f"{what}.loc[X.index], or pass {what}.to_numpy() to match rows by position"
            )


def complete_rows(
    parts: list[Columns], missing: str, wanted: np.ndarray
) -> tuple[np.ndarray, dict[str, int]]:
    """Which of the `wanted` rows have no missing value, and the missing values by column."""
    keep, counts = wanted.copy(), {}
    for part in parts:
        gaps = np.isnan(part.values)
        if gaps.any():
            gaps &= wanted
            keep &= ~gaps.any(0)
            counts |= {name: int(n) for name, n in zip(part.names, gaps.sum(1)) if n}
    if counts:
        lost = f"{wanted.sum() - keep.sum()} of {wanted.sum()} rows have missing values ({by_column(counts)})"
        if missing == "raise":
            raise ValueError(f"{lost}: fill them in, or pass missing='drop'")
        if 2 * keep.sum() < wanted.sum():
            raise ValueError(
                f"{lost}, which is more than half: fill them in or leave those columns out"
            )
        warnings.warn(f"{lost} and were dropped", stacklevel=5)
    return keep, counts


def by_column(counts: dict[str, int], most: int = 6) -> str:
    """The largest counts, in words."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    more = f", and more in {len(ranked) - most} other columns" * (len(ranked) > most)
    return ", ".join(f"{count} in {name}" for name, count in ranked[:most]) + more


def _varies(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high / 2 - low / 2 > 2 * np.spacing(np.maximum(abs(low), abs(high)))


def _order_statistics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ordered, n = np.sort(values), values.shape[1]
    return sketch(ordered), ordered[:, (n - 1) // 2] / 2 + ordered[:, n // 2] / 2


def _seen_levels(inputs: Columns, values: np.ndarray) -> dict[int, tuple[str, ...]]:
    """Recode `values` in place to the categories that the kept rows hold."""
    levels = {}
    for i, known in inputs.levels.items():
        seen, values[i] = np.unique(values[i].astype(int), return_inverse=True)
        levels[i] = tuple(known[k] for k in seen)
        if len(seen) > min(MOST_LEVELS, max(8, 0.8 * values.shape[1])):
            raise ValueError(
                f"X column {inputs.names[i]!r} has {len(seen)} categories in {values.shape[1]} rows, "
                f"too many to learn from (the limit is {MOST_LEVELS}): drop it or merge its categories"
            )
    return levels


def _group_copies(
    X: np.ndarray, columns: np.ndarray, categorical: np.ndarray
) -> tuple[list[list[int]], list[int]]:
    """Group the standardised columns that are equal up to sign, and list the negated ones."""
    probe = np.random.default_rng(0).standard_normal(X.shape[1]).astype(X.dtype)
    mark, size = X @ probe, np.sqrt(np.einsum("ij,ij->i", X, X))
    groups: list[list[int]] = []
    negated, open_from = [], 0
    for i in columns[np.argsort(abs(mark[columns]), kind="stable")].tolist():
        while (
            open_from < len(groups)
            and abs(mark[i]) - abs(mark[groups[open_from][0]]) > 2e-5 * size[i]
        ):
            open_from += 1
        for group in groups[open_from:]:
            j, sign = group[0], np.sign(mark[i] * mark[group[0]])
            alike = categorical[i] == categorical[j] and abs(size[i] - size[j]) < 1e-4 * size[i]
            if alike and np.allclose(X[i], sign * X[j], 2e-6, 2e-6 * abs(X[i]).mean()):
                group.append(i)
                negated += [i] * bool(sign < 0)
                break
        else:
            groups.append([i])
    return groups, negated


def make_table(X: Any, y: Any, weights: Any, missing: str, dtype: np.dtype) -> Table:
    """Check and standardise a fit's data. Raises ValueError with the cause and the remedy."""
    parts = {"X": read_columns(X, "X"), "y": read_columns(y, "y", categorical=())}
    if weights is not None:
        parts["weights"] = _read_weights(weights)
    inputs, outputs = parts["X"], parts["y"]
    if len(outputs.names) == 1 and not outputs.named:
        outputs = parts["y"] = replace(outputs, names=("y",))
    _check_alignment(parts)
    w = parts["weights"].values[0] if weights is not None else np.ones(inputs.values.shape[1])
    wanted = w != 0
    for what, part in parts.items():
        part.values[:, ~wanted] = 0
        part.refuse_infinities(what)
    keep, counts = complete_rows(list(parts.values()), missing, wanted)
    values, Y, w = (a if keep.all() else a[..., keep] for a in (inputs.values, outputs.values, w))
    if len(w) < FEWEST_ROWS:
        raise ValueError(
            f"{len(w)} usable rows are too few: a fit needs at least {FEWEST_ROWS} samples"
        )
    w = w / w.max()
    w /= w.sum()
    rows = Rows(len(w), float(1 / (w @ w)), int(wanted.sum()) - len(w), counts)
    if rows.effective < FEWEST_ROWS - 1e-6:
        raise ValueError(
            f"a few weights dominate, so the {len(w)} rows count as {rows.effective:.1f}; a fit needs "
            f"{FEWEST_ROWS}: add rows where the weights are large, or cap the weights"
        )

    varies = _varies(Y.min(1), Y.max(1))
    if not varies.any():
        raise ValueError(
            "y is constant, so there is no variance to share out: check the output column"
        )
    y_mean = np.where(varies, Y @ w, Y[:, 0])
    Y = np.where(varies[:, None], Y - y_mean[:, None], 0)
    peak = np.where(varies, abs(Y).max(1), 1)
    y_scale = peak * np.sqrt((Y / peak[:, None]) ** 2 @ w)
    Y = (Y / np.where(varies, y_scale, 1)[:, None]).astype(dtype)

    levels = _seen_levels(inputs, values)
    categorical = np.isin(np.arange(len(values)), list(levels))
    sketches, median = _order_statistics(values)
    usable = _varies(sketches[:, 0], sketches[:, -1])
    if not usable.any():
        raise ValueError("every input is constant, so none can explain y: check the columns of X")
    numeric = usable & ~categorical
    scale = np.where(numeric, sketches[:, -1] / 2 - sketches[:, 0] / 2, 1)
    centre = np.where(categorical, 0, median)
    values -= centre[:, None]
    standard = np.divide(
        values, scale[:, None], out=np.empty(values.shape, dtype), casting="same_kind"
    )

    groups, negated = _group_copies(standard, np.flatnonzero(usable), categorical)
    scale[negated] *= -1
    spread = (
        np.einsum("ij,ij,j->i", standard, standard, w.astype(dtype))
        - (standard @ w.astype(dtype)) ** 2
    )
    relevance = ((standard @ (Y * w).astype(dtype).T) ** 2).sum(1) / spread.clip(1e-30)
    groups.sort(key=lambda copies: -relevance[copies[0]])
    columns = np.array([copies[0] for copies in groups])
    encoding = Encoding(inputs.names, inputs.named, centre, scale, levels)
    return Table(
        encoding=encoding,
        X=standard[columns],
        sketches=encoding.standardise(sketches, columns).astype(dtype),
        sources=groups,
        constant=tuple(np.flatnonzero(~usable).tolist()),
        Y=Y,
        outputs=outputs.names,
        y_mean=y_mean,
        y_scale=y_scale,
        weights=w.astype(dtype),
        rows=rows,
    )


def read_reference(table: Table, reference: Any, missing: str) -> np.ndarray:
    """The reference's complete rows, encoded like `table.X`."""
    found = table.encoding.read(reference, "reference")
    keep, _ = complete_rows([found], missing, np.ones(found.values.shape[1], bool))
    if keep.sum() < table.rows.effective - 0.5:
        raise ValueError(
            f"reference has {keep.sum()} rows, fewer than X, so it would make the indices less "
            "precise: give it many more rows than X, or leave it out"
        )
    values = table.encoding.standardise(found.values, table.columns)[:, keep]
    return values.astype(table.X.dtype)
