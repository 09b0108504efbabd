"""Plots of components: a curve for one input and a surface for two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, num2date
from scipy.ndimage import distance_transform_edt

from .._data.columns import Encoding
from .._results.components import Term
from .._results.model import Input, Model
from . import _canvas as canvas
from ._canvas import BLUE, GREY, ORANGE, SKY, plain
from ._fits import one_model
from ._inputs import complete, read, some_of

FEW_VALUES = 12
"""A numeric input with no more than this is drawn at its values only: it has none between them."""
CELLS = 120
RUG = 1000


def _data(model: Model, term: Term, X: Any) -> np.ndarray:
    """The complete rows of a term's inputs, (inputs, m)."""
    return complete(read(model.encoding.only(term), model.encoding.pick(X, term)))


def _effect(model: Model, points: dict[int, np.ndarray], level: float = 0.95) -> pd.DataFrame:
    """The component of some inputs at their encoded values."""
    levels, term = model.encoding.levels, sorted(points)
    table = {
        model.names[i]: np.take(levels[i], points[i].astype(int)) if i in levels else points[i]
        for i in term
    }
    return model.effect(term, table, level)


def _span(x: np.ndarray) -> tuple[float, float]:
    """The range of x, less the outliers that would squeeze the rest into a corner."""
    low, high = np.quantile(x, [0.002, 0.998], method="nearest")
    inner = x[(x >= low - (high - low) / 10) & (x <= high + (high - low) / 10)]
    return (inner.min(), inner.max()) if low < high else (x.min(), x.max())


def _effect_label(model: Model) -> str:
    return f"Effect on {plain(model.target)}"


def _time_axis(model: Model, i: int, axis: Axis) -> str:
    """Show a date's numbers as dates. Returns the unit that the axis label needs."""
    kind = model.encoding.times.get(i)
    if kind == "date":
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    return " (seconds)" * (kind == "duration")


def main_effect(
    model: Model,
    input: Input,
    X: Any,
    ax: Axes | None = None,
    *,
    most: int = 20,
    level: float = 0.95,
) -> Axes:
    """An input's main effect, in the output's units, over a rug of its values in X.

    A bootstrap adds a pointwise band at `level`. A category has bars, the `most` largest.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.plot.main_effect(jhofd.fit(X, y), "x1", X).get_ylabel()
    'Effect on y'
    """
    model = one_model(model, X)
    i = model.encoding.position(input)
    name = plain(model.names[i], 44)
    if (i,) not in model.terms:
        return canvas.blank(ax, f"The model has no main effect of\n{name}.")
    if i in model.encoding.levels:
        return _category_bars(model, i, ax, most, level)
    (x,) = _data(model, (i,), X)
    grid = np.unique(x)
    if not (few := len(grid) <= FEW_VALUES):
        low, high = _span(x)
        x = x[(x >= low) & (x <= high)]
        # Quantiles follow the detail where the data crowd, and even steps bridge the gaps.
        grid = np.union1d(np.linspace(low, high, 128), np.quantile(x, np.linspace(0, 1, 128)))
    effect, ax = _effect(model, {i: grid}, level), canvas.axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(grid, effect["value"].to_numpy(), "o:" if few else "-", color=BLUE, linewidth=1.8)
    entries: list[tuple[Any, str]] = []
    if "low" in effect:
        band = (ax.vlines if few else ax.fill_between)(
            grid, effect["low"], effect["high"], color=BLUE, alpha=0.25, linewidth=5 * few
        )
        entries.append((band, f"{100 * level:g}% interval"))
    if i in model.encoding.gaps:
        gap = _effect(model, {i: np.array([np.nan])}, level)["value"].item()
        entries.append((ax.axhline(gap, color=ORANGE, linestyle="--"), "if missing"))
    if entries:
        canvas.legend(ax, entries, loc="best", bbox_to_anchor=None)
    rug, floor = x[some_of(len(x), RUG)], ax.get_xaxis_transform()
    ax.plot(rug, np.full(len(rug), 0.02), "|", color=GREY, alpha=0.5, mew=0.6, transform=floor)
    ax.margins(0.03, 0.1)
    ax.set_ylabel(_effect_label(model))
    ax.set_xlabel(name + _time_axis(model, i, ax.xaxis))
    return ax


def _category_bars(model: Model, i: int, ax: Axes | None, most: int, level: float) -> Axes:
    levels = model.encoding.levels[i]
    effect = _effect(model, {i: np.arange(len(levels))}, level)
    shown = effect.iloc[canvas.largest(effect["value"], most)].sort_values("value", ascending=False)
    ax = canvas.axes(ax, canvas.height_of(len(shown)))
    ax.barh(range(len(shown)), shown["value"], 0.66, color=SKY)
    canvas.whiskers(ax, range(len(shown)), shown, "", canvas.ink(ax))
    canvas.name_rows(ax, [plain(levels[k]) for k in shown.index])
    canvas.label_x(ax, _effect_label(model), (len(levels) - len(shown), "smaller level"))
    ax.set_ylabel(plain(model.names[i], 22))
    return ax


@dataclass(frozen=True)
class _Side:
    """An input cut into cells, along one side of a surface."""

    points: np.ndarray
    """Where each cell is evaluated."""
    edges: np.ndarray
    places: np.ndarray
    """Of the rows, on the scale of the edges."""
    names: list[str]
    """Of the cells, unless the input is continuous."""
    left_out: int = 0

    @staticmethod
    def of(x: np.ndarray, encoding: Encoding, i: int, most: int) -> "_Side":
        edges: np.ndarray
        levels = encoding.levels.get(i)
        values, counts = np.unique(x, return_counts=True)
        if levels is None and len(values) > FEW_VALUES:
            edges = np.linspace(*_span(x), CELLS + 1)
            return _Side(edges[:-1] / 2 + edges[1:] / 2, edges, x, [])
        points = values[np.sort(canvas.largest(counts, most))]
        names = [plain(levels[int(v)], 18) if levels else f"{v:g}" for v in points]
        if encoding.times.get(i) == "date":
            names = [f"{day:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for day in num2date(points)]
        edges, places = np.arange(len(points) + 1) - 0.5, pd.Index(points).get_indexer(x)
        return _Side(points, edges, places, names, len(values) - len(points))


def _near_data(across: _Side, up: _Side) -> np.ndarray:
    """(up, across): the cells within a few typical spacings of a row, and in its categories."""
    counts = np.histogram2d(up.places, across.places, [up.edges, across.edges])[0]
    steps = [1 if side.names else 1 / CELLS for side in (up, across)]
    reach = np.clip(1.8 / np.sqrt(len(up.places)), 1.5 / CELLS, 0.15)
    return distance_transform_edt(counts == 0, steps) <= reach


def interaction(
    model: Model, pair: str | Sequence[Input], X: Any, ax: Axes | None = None, *, most: int = 16
) -> Axes:
    """What a pair adds to its two main effects, as a surface that is grey where X has no rows.

    `pair` is a term's label, or two inputs with the horizontal one first. A category shows its
    `most` commonest levels.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> ax = jhofd.plot.interaction(jhofd.fit(X, y), ("x2", "x0"), X)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x2', 'x0')
    """
    model = one_model(model, X)
    inputs = model.term(pair) if isinstance(pair, Input) else [*map(model.encoding.position, pair)]
    if len(inputs) != 2 or inputs[0] == inputs[1]:
        raise ValueError(
            f"a surface needs two different inputs, not {pair!r}: model.effect evaluates any term"
        )
    (i, j), term = inputs, tuple(sorted(inputs))
    if term not in model.terms:
        return canvas.blank(ax, f"The model has no term\n{canvas.term_name(model.label(term))}.")
    data = dict(zip(term, _data(model, term, X)))
    across, up = (_Side.of(data[k], model.encoding, k, most) for k in inputs)
    rows, columns = np.nonzero(_near_data(across, up))
    surface = np.full((len(up.points), len(across.points)), np.nan)
    points = {i: across.points[columns], j: up.points[rows]}
    unbanded = replace(model, bootstrap=None) if model.bootstrap else model
    surface[rows, columns] = _effect(unbanded, points)["value"]

    ax = canvas.axes(ax, 4.2)
    ax.set_facecolor("0.78")
    canvas.heat_map(ax, across.edges, up.edges, surface, _effect_label(model))
    x_unit = y_unit = ""
    if across.names:
        canvas.name_columns(ax, range(len(across.names)), across.names)
    else:
        x_unit = _time_axis(model, i, ax.xaxis)
    if up.names:
        ax.set_yticks(range(len(up.names)), up.names)
    else:
        y_unit = _time_axis(model, j, ax.yaxis)
    left_out = across.left_out + up.left_out, "rarer level"
    canvas.label_x(ax, plain(model.names[i], 40) + x_unit, left_out)
    ax.set_ylabel(plain(model.names[j], 36) + y_unit)
    if np.isnan(surface).any():
        ax.set_title("grey: no data", loc="right", size="small")
    return ax
