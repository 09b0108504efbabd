"""From the user's X, y and weights to checked, standardised arrays in a canonical order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.adaptive.preparation import input_units, standardise_outputs
from ..core.bases.splines import OVERHANG, sketch
from .clusters import RERUNS, find_clusters
from .columns import Encoding
from .options import warn
from .outliers import failure_code
from .rows import Rows, complete_rows, usable_rows
from .threads import by_blocks

FEWEST_GIVEN = 5  # clusters


@dataclass(frozen=True)
class Table:
    """Inputs are free of units, constants and copies, and ordered by their correlation with y.

    That order makes every later tie break the same way, however the user's columns were arranged.
    """

    encoding: Encoding
    X: np.ndarray
    """(inputs, n); NaN where "missing" is a value of a numeric input."""
    sketches: np.ndarray
    sources: list[list[int]]
    """For each input, the user's column and its exact copies."""
    constant: tuple[int, ...]
    Y: np.ndarray
    """(outputs, n), each with mean zero and variance one, or all zero if it is constant."""
    y: np.ndarray
    """The same in float64 and the user's units."""
    outputs: tuple[str, ...]
    y_mean: np.ndarray
    y_scale: np.ndarray
    weights: np.ndarray
    """(n,), summing to one."""
    rows: Rows
    classes: dict[int, tuple[str, ...]]
    """The labels of 0 and 1, for each yes-or-no output."""
    clusters: np.ndarray | None
    """(n,): the number of each row's cluster, from 0, if rows depend on each other."""
    dependence: str
    """What showed that they do, unless the user said so."""
    faults: dict[int, str]
    """Why an output was set aside."""
    row_labels: Any
    """(n,): what the user calls each row, as a pandas index or an array of positions."""

    @property
    def fitted_clusters(self) -> np.ndarray | None:
        """The clusters that the evidence counts.

        Reruns under other settings each bring news of those settings, which counting whole clusters
        would smooth away. So only the R^2 and the intervals count those.
        """
        return None if self.dependence == RERUNS else self.clusters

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


def _varies(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high / 2 - low / 2 > 2 * np.spacing(np.maximum(abs(low), abs(high)))


def _standard_outputs(
    outputs: np.ndarray, w: np.ndarray, labels: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, str]]:
    """Standardise the outputs, and set aside the constant ones and those that a code rules."""
    varies = _varies(outputs.min(1), outputs.max(1))
    if not varies.any():
        raise ValueError(
            "y is constant, so there is no variance to share out: check the output column"
        )
    Y, mean, scale = standardise_outputs(outputs, w)
    found = {k: failure_code(outputs[k], Y[k], w, labels) for k in np.flatnonzero(varies).tolist()}
    faults = {k: fault for k, fault in found.items() if fault}
    varies[list(faults)] = False
    if not varies.any():
        raise ValueError(f"in y, {next(iter(faults.values()))}")
    mean[~varies] = np.median(outputs[~varies], 1)
    return Y * varies[:, None], mean, scale * varies, faults


def _equal(one: np.ndarray, other: np.ndarray) -> bool:
    """Up to rounding, measured by a typical value, which no outlier can inflate."""
    return np.allclose(one, other, 2e-6, 2e-6 * np.median(abs(one[one != 0])))


def _group_copies(
    X: np.ndarray, columns: np.ndarray, kinds: list[tuple[bool, bytes]]
) -> tuple[list[list[int]], list[int]]:
    """Group the columns of one kind that are equal up to sign, and list the negated ones."""
    probe = np.random.default_rng(0).standard_normal((X.shape[1],)).astype(X.dtype)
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
            alike = kinds[i] == kinds[j] and abs(size[i] - size[j]) < 1e-4 * size[i]
            if alike and _equal(X[i], sign * X[j]):
                group.append(i)
                negated += [i] * bool(sign < 0)
                break
        else:
            groups.append([i])
    return groups, negated


def _relevance(X: np.ndarray, Y: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Each input's squared correlations with the outputs, summed."""
    return (((X * w) @ Y.T) ** 2).sum(1) / (X**2 @ w - (X @ w) ** 2).clip(1e-30)


def make_table(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    dtype: np.dtype,
    infinite: str = "raise",
    clusters: Any = None,
) -> Table:
    """Check and standardise a fit's data. Raises ValueError with the cause and the remedy."""
    inputs, outputs, w, clusters, labels, rows = usable_rows(
        X, y, weights, missing, infinite, clusters
    )
    values, (Y, y_mean, y_scale, faults) = (
        inputs.values,
        _standard_outputs(outputs.values, w, labels),
    )
    Y = Y.astype(dtype)
    categorical = np.isin(np.arange(len(values)), list(inputs.levels))
    sketches = by_blocks(lambda at: sketch(np.sort(values[at])), *values.shape)
    sketches = np.nan_to_num(sketches)  # of a column that holds nothing
    gaps = {i: np.isnan(values[i]) for i in inputs.gaps if not categorical[i]}
    usable = _varies(sketches[:, 0], sketches[:, -1])
    if not usable.any():
        raise ValueError("every input is constant, so none can explain y: check the columns of X")
    centre, scale = input_units(sketches, ~categorical)
    standard = by_blocks(
        lambda at: ((values[at] - centre[at, None]) / scale[at, None]).astype(dtype), *values.shape
    )

    filled = np.nan_to_num(standard) if gaps else standard
    kinds = [(kind, bytes(gaps.get(i, b""))) for i, kind in enumerate(categorical.tolist())]
    groups, negated = _group_copies(filled, np.flatnonzero(usable), kinds)
    scale[negated] *= -1
    w = w.astype(dtype)
    relevance = by_blocks(lambda at: _relevance(filled[at], Y, w), *standard.shape)
    groups.sort(key=lambda copies: -relevance[copies[0]])
    columns = np.array([copies[0] for copies in groups])
    encoding = Encoding(
        inputs.names,
        inputs.named,
        centre,
        scale,
        inputs.levels,
        inputs.gaps,
        inputs.pooled,
        inputs.times,
    )
    X, dependence = by_blocks(lambda at: standard[columns[at]], len(columns), len(w)), ""
    if clusters is None:
        levels = np.array([0, *map(len, inputs.levels.values())])
        clusters, dependence = find_clusters(X, Y, levels) or (None, "")
    elif clusters.max() + 1 < FEWEST_GIVEN:
        raise ValueError(
            f"clusters has {clusters.max() + 1} labels, and a fit needs {FEWEST_GIVEN} independent "
            "units: make so few labels an input instead"
        )
    elif clusters.max() + 1 == len(w):
        clusters = None
    return Table(
        encoding=encoding,
        X=X,
        sketches=encoding.standardise(sketches, columns).astype(dtype),
        sources=groups,
        constant=tuple(np.flatnonzero(~usable).tolist()),
        Y=Y,
        y=outputs.values,
        outputs=outputs.names,
        y_mean=y_mean,
        y_scale=y_scale,
        weights=w,
        rows=rows,
        classes=outputs.levels,
        clusters=clusters,
        dependence=dependence,
        faults=faults,
        row_labels=labels,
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
    _check_overlap(table, values)
    return values.astype(table.X.dtype)


def _check_overlap(table: Table, reference: np.ndarray) -> None:
    """The fit knows nothing of f far from its own rows, so the reference must stay near them."""
    if (reference == reference[:, :1]).all():
        raise ValueError("reference holds one row many times: draw it from the inputs' law")
    middle, reach = table.sketches[:, [0, -1]].mean(1), np.ptp(table.sketches, 1) * (0.5 + OVERHANG)
    beyond = (abs(reference - middle[:, None]) > reach[:, None]).mean(1)
    by_chance = (5 + np.log(len(beyond))) / table.rows.effective
    name = table.encoding.names[table.columns[beyond.argmax()]]
    fault = (
        f"reference column {name!r} lies far outside X's range in {beyond.max():.0%} of its rows"
    )
    if beyond.max() > 0.5 + by_chance:
        raise ValueError(f"{fault}: give it in the units of X, or add runs there")
    if beyond.max() > 0.05 + by_chance:
        warn(f"{fault}, where the fit is only extrapolated")
