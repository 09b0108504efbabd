"""What the plots share: colours, axes, legends, and users' names as plain text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter
from numpy.typing import ArrayLike

from .._data.options import whole_number
from .._results.summary import printable

# Okabe and Ito's colours, which stay apart under colour blindness. Markers repeat the message.
BLUE, SKY, ORANGE, RED, GREY = "#0072B2", "#56B4E9", "#E69F00", "#D55E00", "#8C8C8C"
GREEN = "#009E73"
COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", SKY, RED)
SERIES: list[dict[str, Any]] = [{"color": c, "marker": m} for c, m in zip(COLOURS, "os^Dvp")]
DIVERGING = "RdBu_r"
WIDTH, HEIGHT = 5.6, 3.8
NO_TERMS = "The model has no terms."


def height_of(bars: int, roomy: bool = False) -> float:
    """Inches for a figure of horizontal bars."""
    return 1.5 + (0.38 if roomy else 0.28) * max(bars, 3)


def axes(ax: Axes | None, height: float = HEIGHT) -> Axes:
    """The given axes, or those of a new figure, without their box."""
    if ax is None:
        from matplotlib import pyplot  # only here, so that a caller's own figure needs no backend

        ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def blank(ax: Axes | None, message: str) -> Axes:
    """Say why there is nothing to draw."""
    ax = axes(ax, height_of(0))
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def plain(name: str, longest: int = 28) -> str:
    """A name, never typeset as maths. A long one keeps its ends, where names tend to differ."""
    name = printable(name)
    if len(name) > longest:
        name = f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"
    return name.replace("$", r"\$")


def term_name(label: str, longest: int = 28) -> str:
    """A term's label, shortened input by input so that each stays in sight."""
    parts = label.split(":", 2)
    each = max(k for k in range(longest + 1) if sum(min(k, len(p)) for p in parts) <= longest)
    return ":".join(plain(part, each) for part in parts)


def counted(count: int, noun: str) -> str:
    """A count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def largest(values: ArrayLike, most: int) -> np.ndarray:
    """The positions of the values of largest magnitude, largest first."""
    return np.argsort(-np.abs(values), kind="stable")[: whole_number("most", most, 1, 10_000)]


def label_x(ax: Axes, label: str, *left_out: tuple[int, str]) -> None:
    """Label the x axis, and say under it how many of what are not shown."""
    counts = " and ".join(counted(*kind) for kind in left_out if kind[0])
    ax.set_xlabel("\n".join(filter(None, [label, counts and f"({counts} not shown)"])))


def name_columns(ax: Axes, places: ArrayLike, names: Sequence[str]) -> None:
    """Put names under the x axis, slanted if they would touch."""
    crowded = len(names) * (max(map(len, names)) + 1) > 40
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, names, **slant if crowded else {})


def name_rows(ax: Axes, names: Sequence[str], base: float = 0) -> None:
    """Name horizontal bars, from the top down, and draw the line that they stand on."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    ax.axvline(base, color=GREY, linewidth=0.8)


def numbers(ax: Axes, texts: Sequence[str]) -> None:
    """Write a figure beside each horizontal bar, in a column to the right of the axes."""
    size = float(ax.xaxis.label.get_fontsize())
    offset = size * (1 + 0.6 * max(map(len, texts))), 0
    for row, text in enumerate(texts):
        at = (1, row), offset, ax.get_yaxis_transform(), "offset points"
        ax.annotate(Formatter.fix_minus(text), *at, ha="right", va="center")


def whiskers(ax: Axes, rows: ArrayLike, table: pd.DataFrame, prefix: str, colour: Any) -> Any:
    """Draw a table's intervals as horizontal lines, if it has any."""
    if f"{prefix}low" not in table:
        return None
    return ax.hlines(rows, table[f"{prefix}low"], table[f"{prefix}high"], colour, linewidth=1.2)


def ink(ax: Axes) -> Any:
    """The colour of the axes' text, so that marks show under a dark style too."""
    return ax.xaxis.label.get_color()


def legend(ax: Axes, entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    """A legend of (handle, label) entries, by default beside the axes, where it hides nothing."""
    handles, labels = zip(*entries)
    options = {"loc": "upper left", "bbox_to_anchor": (1, 1)} | options
    drawn = ax.legend(handles, ["-"] * len(labels), frameon=False, fontsize="small", **options)
    # Set afterwards, because matplotlib before 3.10 drops a label that starts with an underscore.
    for text, label in zip(drawn.get_texts(), labels):
        text.set_text(label)


def legend_below(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """A legend in one line, under the label of the x axis."""
    clear = 4.2 + 1.5 * ax.get_xlabel().count("\n")  # in font sizes
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": clear}
    legend(ax, entries, ncols=len(entries), columnspacing=1, handlelength=1.2, **place)


def number_cells(ax: Axes, cells: Mapping[tuple, float], decimals: int, size: float) -> None:
    """Write values in a heat map's cells, by row and column."""
    dark = 0.6 * max(map(abs, cells.values()), default=0)
    for (row, column), value in cells.items():
        text = Formatter.fix_minus(f"{value:z.{decimals}f}".replace("0.", "."))
        colour = "white" if abs(value) > dark else "black"
        ax.text(column, row, text, color=colour, ha="center", va="center", size=size)


def heat_map(
    ax: Axes, x: ArrayLike, y: ArrayLike, values: np.ndarray, label: str, crop: bool = False
) -> Any:
    """Colour the cells between edges x and y, with white at zero and nothing at NaN.

    With `crop`, the colour bar shows only the range of the values.
    """
    limit = np.nanmax(abs(values)) or 1.0
    mesh = ax.pcolormesh(x, y, values, cmap=DIVERGING, vmin=-limit, vmax=limit, rasterized=True)
    bar = ax.figure.colorbar(mesh, ax=ax, label=label)
    bar.outline.set_visible(False)  # type: ignore[operator]
    if crop:
        bar.ax.set_ylim(min(0, np.nanmin(values)), limit)
    return mesh
