"""Plots by input: conditional indices, one row's contributions, and shares of many outputs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._data.columns import as_table
from .._data.options import whole_number
from .._results.model import Model
from .._results.outputs import Models
from . import _canvas as canvas
from ._canvas import BLUE, GREEN, GREY, NO_TERMS, ORANGE, RED, SKY, plain
from ._fits import CoreModel, one_model

# How far above and below a bar's middle the first-order and total indices stand, in rows.
OFFSET = 0.22
NUMBERED_CELLS = 300


def sensitivity(
    model: Model, ax: Axes | None = None, *, most: int = 12, level: float = 0.95, **options: Any
) -> Axes:
    """Bars of the `most` largest Shapley effects, with each input's first-order and total index.

    A dotted line runs on from a total to its bound, and a bootstrap adds intervals at `level`.
    Other options, such as `groups` or `above`, go to `Model.sensitivity`.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.plot.sensitivity(jhofd.fit(X, y)).get_yticklabels()[-1].get_text()
    'x2'
    """
    if isinstance(one_model(model), CoreModel):
        raise TypeError("a fit of jhofd.core has no conditional indices: use jhofd.fit")
    table = model.sensitivity(level, **options)
    if not table["shapley"].any():
        return canvas.blank(ax, NO_TERMS)
    shown = table.iloc[canvas.largest(table["shapley"], most)]
    ax, rows = canvas.axes(ax, canvas.height_of(len(shown), roomy=True)), np.arange(len(shown))
    bars = ax.barh(rows, shown["shapley"], 0.8, color=SKY, alpha=0.55)
    entries: list[tuple[Any, str]] = [(bars, "Shapley")]
    for name, label, offset, colour, marker in [
        ("first", "first-order", -OFFSET, RED, "o"),
        ("total", "total", OFFSET, GREEN, "s"),
    ]:
        (marks,) = ax.plot(shown[name], rows + offset, marker, color=colour, ms=4, zorder=3)
        canvas.whiskers(ax, rows + offset, shown, f"{name}_", colour)
        entries.append((marks, label))
    intervals = canvas.whiskers(ax, rows, shown, "shapley_", BLUE)
    if "total_bound" in shown:
        ends = shown["total"], shown["total_bound"]
        entries.append((ax.hlines(rows + OFFSET, *ends, GREEN, ":", lw=1), "total's bound"))
    canvas.numbers(ax, [f"{value:z.3f}" for value in shown["shapley"]])
    ax.use_sticky_edges = False
    canvas.name_rows(ax, list(map(plain, shown.index)))
    label = "Share of variance" + f", with {100 * level:g}% intervals" * bool(intervals)
    canvas.label_x(ax, label, (len(table) - len(shown), f"smaller {table.index.name}"))
    canvas.legend_below(ax, entries)
    return ax


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    return plain(str(value).removesuffix(" 00:00:00"), 20)


def waterfall(
    model: Model, X: Any, row: int = 0, ax: Axes | None = None, *, most: int = 10
) -> Axes:
    """From the intercept to the prediction at one row of X, by the `most` largest contributions.

    `row` is a position in X.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.plot.waterfall(jhofd.fit(X, y), X, 7).get_yticklabels()[-1].get_text()
    'prediction'
    """
    model, X = one_model(model, X), as_table(X, "X")
    one = X.take([whole_number("row", row, -len(X), len(X) - 1)], axis=0)
    parts = model.contributions(one).to_numpy()[0]
    if np.isnan(parts).any():
        gap = model.names[np.isnan(model.encoding.read(one, "X").values[:, 0]).argmax()]
        raise ValueError(f"row {row} lacks the input {gap!r}, so it has no prediction")
    cells = pd.DataFrame(one).rename(columns=str)
    if model.encoding.named and isinstance(one, pd.DataFrame):
        cells = cells[list(model.names)]
    shown = [i for i in canvas.largest(parts, most) if parts[i]]
    names = [f"{plain(model.names[i], 24)} = {_cell(cells.iloc[0, i])}" for i in shown]
    steps = parts[shown]
    if others := int(np.count_nonzero(parts)) - len(shown):
        names.append(canvas.counted(others, "other input"))
        steps = np.append(steps, parts.sum() - steps.sum())

    reached = model.intercept + np.append(0, steps.cumsum())
    ax, rows = canvas.axes(ax, canvas.height_of(len(steps) + 1)), np.arange(len(steps) + 2)
    ax.barh(rows[1:-1], steps, 0.66, reached[:-1], color=np.where(steps > 0, ORANGE, SKY))
    ax.vlines(reached, rows[:-1], rows[1:], GREY, linewidth=0.8)
    ax.plot(reached[[0, -1]], rows[[0, -1]], "o", color=canvas.ink(ax), ms=5)
    largest = abs(steps).max(initial=0) or abs(model.intercept) or 1
    decimals = 2 - int(np.floor(np.log10(largest)))
    form = f"z,.{max(0, decimals)}f" if abs(decimals) <= 5 else ".3g"
    texts = [
        f"{reached[0]:{form}}",
        *(f"{step:+{form}}" for step in steps),
        f"{reached[-1]:{form}}",
    ]
    canvas.numbers(ax, texts)
    ax.use_sticky_edges = False
    canvas.name_rows(ax, ["intercept", *names, "prediction"], base=model.intercept)
    ax.set_xlabel(plain(model.target, 44))
    return ax


def shares(
    models: Models, ax: Axes | None = None, *, most: int = 12, most_outputs: int = 60
) -> Axes:
    """A heat map of outputs by inputs: each input's share of each output's variance.

    It shows the `most` inputs that matter most, and `most_outputs` outputs, evenly spaced.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> ax = jhofd.plot.shares(jhofd.fit(X, {"ishigami": y, "line": X[:, 2]}))
    >>> ax.get_xticklabels()[0].get_text()
    'x2'
    """
    if not isinstance(models, Models):
        raise TypeError("this plot needs several outputs: for one, use plot.sensitivity")
    table = models.shares().drop(models.constant_outputs)
    table = table.loc[:, table.any()]
    if table.empty:
        return canvas.blank(ax, NO_TERMS)
    count = min(len(table), whole_number("most_outputs", most_outputs, 1, 10_000))
    rows = np.linspace(0, len(table) - 1, count).round().astype(int)
    # The mean square keeps an input that drives only a few outputs.
    shown = table.iloc[rows, canvas.largest((table**2).mean(), most)]

    ax = canvas.axes(ax, canvas.height_of(count))
    x, y = (np.arange(size + 1) - 0.5 for size in shown.shape[::-1])
    mesh = canvas.heat_map(ax, x, y, shown.to_numpy(), "Share of the output's variance", crop=True)
    mesh.set(edgecolor=ax.get_facecolor(), linewidth=0.8)
    if shown.size <= NUMBERED_CELLS:
        cells = {at: value for at, value in np.ndenumerate(shown) if abs(value) >= 0.005}
        canvas.number_cells(ax, cells, 2, min(9, 90 / shown.shape[1]))
    canvas.name_columns(ax, range(shown.shape[1]), [plain(name, 18) for name in shown])
    ax.set_yticks(range(count), [plain(name, 24) for name in shown.index])
    ax.set_ylim(y[-1], y[0])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    left_out = np.subtract(table.shape, shown.shape).tolist()
    canvas.label_x(ax, "", (left_out[1], "smaller input"), (left_out[0], "output"))
    return ax
