"""From a worksheet to rows of cells, which then follow the same rules as text."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from .cells import AMBIGUOUS, has_number
from .layout import Row


def read_sheet(path: Path, sheet: str | None) -> tuple[list[Row], list[Any]]:
    """The rows that hold anything, and the ranges of merged cells."""
    import openpyxl  # slow to import, and seldom needed

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (BadZipFile, LookupError, SyntaxError) as error:
        raise ValueError("damaged, or not an xlsx workbook") from error
    sheets = {page.title: _rows(page) for page in book.worksheets}
    if sheet is None:
        tables = [name for name in sheets if sum(has_number(r.cells) for r in sheets[name]) > 1]
        if len(tables) > 1:
            raise ValueError(f"the sheets {tables} each hold a table; choose one")
        sheet = (tables or [name for name in sheets if sheets[name]] or list(sheets))[0]
    if sheet not in sheets:
        raise ValueError(f"no sheet {sheet!r}; the sheets are {list(sheets)}")
    # A formula whose stored value is an empty text has another type.
    if empty := [c for row in book[sheet] for c in row if c.value is None and c.data_type == "n"]:
        formulas = openpyxl.load_workbook(path)[sheet]
        for cell in empty:
            if formulas.cell(cell.row, cell.column).data_type == "f":
                raise ValueError(
                    f"cell {cell.coordinate} holds a formula with no stored value; "
                    "open the workbook in a spreadsheet program and save it"
                )
    return sheets[sheet], list(book[sheet].merged_cells.ranges)


def _rows(page: Any) -> list[Row]:
    grid = [list(map(_text, values)) for values in page.iter_rows(1, None, 1, values_only=True)]
    for span in page.merged_cells.ranges:  # a value that spans several rows belongs to each
        for cells in grid[span.min_row : span.max_row]:
            cells[span.min_col - 1] = grid[span.min_row - 1][span.min_col - 1]
    return [Row(k, cells, cells[0][:2] == "# ") for k, cells in enumerate(grid, 1) if any(cells)]


def _text(value: object) -> str:
    text = "" if value is None else str(value).strip()
    # A stored number is never in doubt, and a fourth decimal says so.
    return text + "0" * (isinstance(value, float) and bool(AMBIGUOUS.fullmatch(text)))


def refuse_merged(merged: list[Any], rows: pd.Index) -> None:
    """Raise if a cell of the data spans several columns."""
    for span in merged:
        if span.min_col < span.max_col and span.min_row in rows:
            raise ValueError(
                f"the cells {span.coord} are merged across columns; unmerge them, and give each "
                "its value"
            )
