"""Which rows are titles, names, units and data."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from ..._data.options import warn
from .cells import MISSING, has_number, is_number, to_float

SAMPLE_ROWS = 100
FEW_NUMBERS = 3
MANY_NUMBERS = 10
"""Ordered numbers may be names, as wavelengths are, from `FEW_NUMBERS` on, and are past this."""


class Row(NamedTuple):
    """The cells that start on one line."""

    line: int
    cells: list[str]
    comment: bool = False


@dataclass(frozen=True)
class Layout:
    """The shape of a table, as its first rows show it."""

    unit: str
    """What the file has: "line" or "row"."""
    sample: list[list[str]]
    """Some rows of data."""
    width: int
    filled: list[int]
    """The columns that hold values."""
    numeric: list[int]
    names: list[str]
    """Empty if the file has none."""

    def fits(self, cells: list[str]) -> bool:
        """Whether there is a cell for each column, and nothing beyond."""
        return len(cells) >= self.width and not any(map(str.strip, cells[self.width :]))

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many numbers and how many words stand in the numeric columns."""
        found = [cells[k] for k in self.numeric if k < len(cells) and cells[k] not in MISSING]
        numbers = sum(map(is_number, found))
        return numbers, len(found) - numbers

    def is_words(self, row: Row) -> bool:
        """Whether the row has words where the data have numbers."""
        numbers, words = self.count(row.cells)
        return words > numbers or not self.numeric

    def is_data(self, row: Row) -> bool:
        """Whether the row has a number wherever the data do."""
        return self.fits(row.cells) and self.count(row.cells)[0] == len(self.numeric) > 0

    def is_header(self, row: Row) -> bool:
        """Whether the row gives each column a name of its own. An index column needs none."""
        names = [row.cells[k] for k in self.filled] if self.fits(row.cells) else []
        complete = all(names[1:]) and len(set(names)) == len(self.filled)
        return complete and self.is_words(row) and not self.is_comment(row)

    def is_units(self, row: Row) -> bool:
        """Whether a row below the names has words, and no number."""
        wordy = self.fits(row.cells) and self.is_words(row) and not self.is_comment(row)
        return wordy and not has_number(row.cells)

    def is_comment(self, row: Row) -> bool:
        """Whether the row is marked as a comment. With no space, "#a" could be a name."""
        return row.comment or (row.cells[0][:-1].startswith("#") and not self.fits(row.cells))


def find_layout(rows: Iterable[Row], header: int | None, unit: str) -> tuple[Layout, Iterable[Row]]:
    """The table's layout, and its rows from the first of the data."""
    rest, top = dropwhile(lambda row: row.line < (header or 0), rows), []
    wanted = SAMPLE_ROWS
    while wanted and (row := next(rest, None)):
        top.append(row._replace(cells=[cell.strip() for cell in row.cells]))
        wanted -= not row.comment
    if header and [row.line for row in top[:1]] != [header]:
        raise ValueError(f"the option header names {unit} {header}, which is empty")
    if not top:
        raise ValueError("the file is empty")
    layout = _measure(top, unit)
    if header == 0:
        above = takewhile(lambda row: not layout.is_data(row), top)
        start = max((k for k, row in enumerate(above, 1) if not layout.fits(row.cells)), default=0)
        return layout, chain(top[start:], rest)

    at, start = (0, 1) if header else _find_header(top, layout)
    if at is not None:
        names = _names(top[at], layout)
        layout = replace(layout, names=names, width=len(names))
        while layout.numeric and start < len(top) and layout.is_units(top[start]):
            units = " ".join(top[start].cells).strip()[:60]
            warn(f"{unit} {top[start].line} was skipped as a row of units: {units!r}")
            start += 1
    return layout, chain(top[start:], rest)


def _measure(top: list[Row], unit: str) -> Layout:
    rows = [row.cells for row in top if not row.comment] or [top[-1].cells]
    rows = list(filter(has_number, rows)) or rows
    length = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    sample = [row for row in rows if len(row) == length]
    filled = [k for k, column in enumerate(zip(*sample)) if any(column)]
    values = ([cell for cell in column if cell not in MISSING] for column in zip(*sample))
    numeric = [k for k, v in enumerate(values) if v and 2 * sum(map(is_number, v)) >= len(v)]
    return Layout(unit, sample, filled[-1] + 1, filled, numeric, [])


def _find_header(top: list[Row], layout: Layout) -> tuple[int | None, int]:
    """The positions of the row of names, if there is one, and of the row after the preamble."""
    found, end = None, len(top)
    titled = not (layout.is_header(top[0]) or layout.is_data(top[0]) or top[0].comment)
    for k, (row, below) in enumerate(zip(top, [*top[1:], top[-1]])):
        if layout.is_header(row):
            if not layout.numeric:  # among labels alone, names are a row that never comes again
                return (k, k + 1) if layout.sample.count(row.cells) < 2 else (None, k)
            # Right below the names come units, but an empty line sets off a title.
            if found is None or top[k - 1].line < row.line - 1 or not layout.is_words(top[k - 1]):
                found = k
        # Titles may be followed by one row of settings, with the table's names right below it.
        settings = titled and len(layout.numeric) > 1 and layout.is_header(below)
        if layout.is_data(row) and not row.comment and not settings:
            end = k
            break
    if found is not None:
        return found, found + 1

    # Above the first complete row may be rows with gaps, then imperfect names or a title.
    start = end
    for k, row in reversed(list(enumerate(top[:end]))):
        adjacent = k + 1 == len(top) or top[k + 1].line == row.line + 1
        alone = not any(row.cells[1:]) and (len(layout.filled) >= FEW_NUMBERS or not adjacent)
        if layout.is_comment(row):
            if layout.fits(_unmarked(row, layout)) and not has_number(row.cells):
                return k, start
            if any(map(str.isalnum, "".join(row.cells))):  # only the last comment can hold names
                break
        elif not has_number(row.cells) and row.cells[0] not in MISSING and alone:
            break
        elif layout.fits(row.cells) and not layout.is_words(row):
            start = k
        elif layout.fits(row.cells) or adjacent:
            return k, k + 1
        else:
            break
    if start < len(top) and _numbers_are_names(top[start], layout):
        return start, start + 1
    return None, start


def _unmarked(row: Row, layout: Layout) -> list[str]:
    """The cells of a comment without its marker, unless that is the first column's name."""
    first, *others = row.cells
    if row.comment and (name := first.lstrip("#%! \t")):
        return [name, *others]
    return others if row.comment and len(row.cells) != layout.width else row.cells


def _names(row: Row, layout: Layout) -> list[str]:
    names = _unmarked(row, layout)
    count = max((k for k, name in enumerate(names, 1) if name), default=0)
    if len(names) >= layout.width and count <= len(layout.sample[0]):
        return names[: max(count, layout.width)]
    first = [cells[0] for cells in layout.sample]
    labels = len(set(first)) == len(first) and all(c.isdigit() or not is_number(c) for c in first)
    if count == layout.width - 1 > 1 and labels and not has_number(names):
        warn(f"{layout.unit} {row.line} lacks one name, so the first column is taken as row names")
        return ["", *names]
    raise ValueError(
        f"{layout.unit} {row.line} has {count} fields but the rows below have {layout.width}; "
        "give each column one name, or set the option header or sep"
    )


def _numbers_are_names(row: Row, layout: Layout) -> bool:
    """Whether the numbers on top of the columns are their names, and not their first values."""
    columns = [k for k in layout.numeric if is_number(row.cells[k])]
    cells = [row.cells[k] for k in columns]
    steps = {to_float(b) - to_float(a) for a, b in pairwise(cells)}
    ordered = len(cells) >= FEW_NUMBERS and min(steps) * max(steps) > 0
    whole = ordered and all(map(str.isdigit, cells))
    many = ordered and len(cells) > MANY_NUMBERS
    below = [[other[k] for k in columns] for other in layout.sample if other is not row.cells]
    if words := [row.cells[k] for k in layout.numeric if _is_word(row.cells[k])]:
        sure, doubt = whole or many, f"mixes numbers with {words[0]!r}"
    elif whole and steps == {1} and below and 2 * sum(map(str.isdigit, below[-1])) < len(cells):
        years = len(cells[0]) == len("2000")
        sure, doubt = cells[0] == "0" or years, f"counts up from {cells[0]}"
    elif ordered and len(below) >= MANY_NUMBERS and np.mean([*map(_odd, cells, zip(*below))]) > 0.5:
        sure, doubt = many, "holds ordered numbers that are unlike those below"
    else:
        return False
    if sure:
        return True
    raise ValueError(
        f"{layout.unit} {row.line} {doubt}, so it could be names or data; "
        f"set the option header to {row.line} for names, or to 0 for data"
    )


def _is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def _odd(cell: str, column: tuple[str, ...]) -> bool:
    """Whether a cell is far from its column's values, or has far fewer digits."""
    numbers = list(filter(is_number, column)) or [cell]
    low, high = (end(map(to_float, numbers)) for end in (min, max))
    far = not 2 * low - high <= to_float(cell) <= 2 * high - low
    return bool(far or 2 * len(cell) <= np.median(list(map(len, numbers))))


def data_rows(rows: Iterable[Row], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and cells, less comments and the names that joined files repeat."""
    width = layout.width
    names = layout.names if layout.numeric and not all(map(is_number, layout.names)) else None
    for row in rows:
        line, cells, comment = row
        if comment or len(cells) != width:
            # Under a first column of text, "# 5" could be a value.
            value = 0 not in layout.numeric and layout.fits(cells) and has_number(cells[1:])
            if layout.is_comment(row) and not value:
                continue
            if not layout.fits(cells):
                raise ValueError(
                    f"{layout.unit} {line} has {len(cells)} fields but the table has {width} "
                    f"columns: {' '.join(cells)[:60]!r}; mend it, or set the option sep or header"
                )
            cells = cells[:width]
        if cells != names:
            yield line, cells
