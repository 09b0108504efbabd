"""Plots of a simulation study: its indices over the replications, and its measures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._data.options import one_of
from .._studies.study import Study
from . import _canvas as canvas
from ._canvas import COLOURS, GREY, RED, SERIES, SKY, plain, term_name
from ._indices import INDEX

PANELS = {
    "power": "Power",
    "false_discoveries": "False terms in a fit",
    "index_error": "Summed index error",
    "component_error": "Component error",
    "r2": "R²: true, and stated (dashed)",
    "coverage": "Coverage",
    "width": "Width of the intervals",
}
SIZES = {"n": "Rows n", "p": "Inputs p"}
PANEL_INCHES, LEGEND_INCHES, PANELS_ACROSS = 2.9, 1.8, 3
STANDARD_ERRORS = 2


def _name(place: Mapping[str, Any]) -> str:
    """A cell's keys, for a legend."""
    return ", ".join(
        plain(value) if isinstance(value, str) else f"{key} {value:,.10g}"
        for key, value in place.items()
        if not pd.isna(value)
    )


def study(study: Study, ax: Axes | None = None, *, most: int = 8) -> Axes:
    """Box plots of the `most` largest indices over the replications, against the truth if known.

    A term counts as zero where it was not selected. A grid has a box for each cell.

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=200, replications=4, method="published")
    >>> jhofd.plot.study(study).get_xticklabels()[0].get_text()
    'X2'
    """
    size = study.summary().filter(["truth", "mean"]).abs().max(axis=1).groupby("term").max()
    if study.runs["failed"].all() or size.empty:
        return canvas.blank(ax, "No term was ever selected.")
    terms, cells = list(size.index[canvas.largest(size, most)]), list(study.cells())
    if study.keys == ["shrinkage"]:
        cells.sort(key=lambda cell: cell[0]["shrinkage"])
    colours = colormaps["Blues"](np.linspace(0.2, 0.75, len(cells))) if study.keys else [SKY]

    ax, places, width = canvas.axes(ax), np.arange(len(terms)), 0.7 / len(cells)
    line = {"color": canvas.ink(ax), "linewidth": 0.7}
    entries: list[tuple[object, str]] = []
    marks = None
    for k, (place, cell) in enumerate(cells):
        middles = places - 0.35 + (k + 0.5) * width
        drawn = ax.boxplot(
            cell.draws(terms).to_numpy(),
            positions=middles,
            widths=0.8 * width,
            patch_artist=True,
            showcaps=False,
            boxprops={"facecolor": colours[k], "edgecolor": line["color"], "linewidth": 0.7},
            medianprops=line,
            whiskerprops=line,
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": GREY},
        )
        entries += [(drawn["boxes"][0], _name(place))] * bool(place)
        if cell.truth is not None:
            truth, reach = cell.truth.reindex(terms, fill_value=0.0).to_numpy(), 0.55 * width
            marks = ax.hlines(truth, middles - reach, middles + reach, RED, linewidth=1.5, zorder=3)
    entries += [(marks, "truth")] * (marks is not None)
    canvas.name_columns(ax, places, list(map(term_name, terms)))
    ax.set(xlim=(-0.6, len(terms) - 0.4), ylabel=INDEX)
    canvas.label_x(ax, "Term", (len(size) - len(terms), "smaller term"))
    if entries:
        canvas.legend(ax, entries)
    return ax


def performance(
    study: Study,
    ax: Axes | Sequence[Axes] | None = None,
    *,
    against: str | None = None,
    measures: Sequence[str] | None = None,
    smallest: float = 0.0,
) -> list[Axes]:
    """A study's measures `against` "n" or "p", with bars of two Monte Carlo standard errors.

    Each of the `measures` has a panel, and so needs an `ax` of its own if any is given. "r2" holds
    both R². Each combination of the grid's other keys has a line.

    >>> import jhofd
    >>> problem = jhofd.problems.ishigami()
    >>> study = jhofd.replicate(problem, n=[100, 200], replications=4, method="published")
    >>> [ax.get_ylabel() for ax in jhofd.plot.performance(study, measures=["power"])]
    ['Power']
    """
    table = study.performance(smallest).reset_index()
    varied = [size for size in SIZES if size in table and table[size].nunique() > 1]
    if not varied:
        raise ValueError("the study has one n and one p: give replicate a list of n or of problems")
    against = varied[0] if against is None else against
    one_of("against", against, varied)
    known = [name for name in PANELS if name.replace("r2", "stated_r2") in table]
    measures = known if measures is None else [measures] if isinstance(measures, str) else measures
    for name in measures or [""]:
        one_of("each of measures", name, known)
    panels = _panels(ax, len(measures))

    others = [key for key in study.keys if key != against and table[key].nunique(False) > 1]
    lines = table.groupby(others, dropna=False, sort=False) if others else [((), table)]
    entries = []
    for k, (values, rows) in enumerate(lines):
        marker = SERIES[(k + k // len(COLOURS)) % len(SERIES)]["marker"]
        style = {"color": COLOURS[k % len(COLOURS)], "marker": marker, "markersize": 4}
        for panel, name in zip(panels, measures):
            _draw(panel, rows.sort_values(against), against, name, style)
        entries.append((Line2D([], [], **style), _name(dict(zip(others, values)))))
    ticks = np.unique(table[against])
    for panel, name in zip(panels, measures):
        panel.set(xscale="log", xlabel=SIZES[against], ylabel=PANELS[name])
        panel.set_xticks([], minor=True)
        if name.endswith("error"):
            panel.set_yscale("log")
        canvas.name_columns(panel, ticks, [f"{tick:,}" for tick in ticks])
    if others:
        canvas.legend(panels[:PANELS_ACROSS][-1], entries)
    return panels


def _panels(ax: Any, count: int) -> list[Axes]:
    if ax is None:
        from matplotlib import pyplot  # only here, so that a caller's own figure needs no backend

        down, across = -(-count // PANELS_ACROSS), min(count, PANELS_ACROSS)
        inches = across * PANEL_INCHES + LEGEND_INCHES, down * PANEL_INCHES
        figure = pyplot.figure(figsize=inches, layout="constrained")
        ax = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    if np.size(ax) != count:
        raise ValueError(f"ax must hold {count} axes, one for each of the measures")
    return list(map(canvas.axes, np.ravel(ax)))


def _draw(ax: Axes, rows: pd.DataFrame, against: str, name: str, style: dict[str, Any]) -> None:
    columns = {"true_r2": "-", "stated_r2": "--"} if name == "r2" else {name: "-"}
    for column in filter(rows.__contains__, columns):
        bars = STANDARD_ERRORS * rows[f"{column}_se"]
        ax.errorbar(rows[against], rows[column], bars, linestyle=columns[column], **style)
