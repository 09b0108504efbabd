"""Read a table as people and their tools save it: file, then rows of text, then typed columns."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit
from pandas.io.common import get_handle

from ..._data.options import one_of, warn, whole_number
from .cells import as_frame, decimal_mark, is_number, tidy
from .layout import Layout, Row, data_rows, find_layout
from .text import find_separator, split
from .workbook import read_sheet, refuse_merged

# In this order, after any byte-order mark: a table has too few letters for a statistical guess.
_ENCODINGS = ["utf-8", "windows-1252"]
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_DAMAGED = (BadGzipFile, BadZipFile, EOFError, LZMAError, ZlibError)


def read_table(
    path: str | os.PathLike,
    sheet: str | None = None,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
) -> pd.DataFrame:
    """Read delimited text, which may be compressed, or an xlsx, Parquet or npy file.

    Args:
        path: the file.
        sheet: a workbook's sheet, needed only if several hold a table.
        sep: the character between fields, "tab", or "space" for any run of white space.
        decimal: the decimal mark, "." or ",".
        header: the line of the columns' names, from 1, or 0 if they have none.

    Returns:
        A data frame whose index holds the file's line (or row) numbers, from 1, so that errors
        can name a cell. Without a header the columns are x1, x2, ...

    Raises:
        ValueError: for a file that cannot be read in just one way, with the line and the remedy.
    """
    path, sep = Path(path), sep and _SEPARATORS.get(sep, sep)
    if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"sep must be one character, 'tab' or 'space', not {sep!r}")
    if decimal is not None:
        one_of("decimal", decimal, (".", ","))
    if header is not None:
        whole_number("header, a line's number or 0 for none,", header, 0, 2**31)
    try:
        match path.suffix.lower():
            case ".xlsx" | ".xlsm":
                cells, merged = read_sheet(path, sheet)
                table = _table(*find_layout(cells, header, "row"), decimal, None)
                refuse_merged(merged, table.index)
                return table
            case ".xls" | ".xlsb" | ".ods":
                raise ValueError("this kind of workbook is not supported; save it as xlsx or CSV")
            case _ if sheet is not None:
                raise ValueError(f"only an xlsx workbook has sheets, so none is named {sheet!r}")
            case ".parquet" | ".pq":
                return _numbered(pd.read_parquet(path))
            case ".npy":
                return _numbered(pd.DataFrame(np.load(path)).rename(columns=_default_name))
        lines = _lines(path)
        separator = sep or find_separator(lines[max((header or 0) - 1, 0) :], decimal)
        layout, rows = find_layout(split(lines, separator), header, "line")
        guessed = separator == "," and not (sep or decimal or layout.names)
        if guessed and all(is_number(",".join(cells)) for cells in layout.sample):
            warn(f"{path.name} is read as two columns; if it is one, set the option decimal to ','")
        return _table(layout, rows, decimal, decimal_mark(layout.sample, separator))
    except (ValueError, *_DAMAGED) as error:
        raise ValueError(f"{path.name}: {error}") from error


def _lines(path: Path) -> list[str]:
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        content = file.handle.read() or b"\n"
    text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup
    if text is None or re.search(r"[\x01-\x08]", text[:1000]):
        raise ValueError("not a text file; give CSV, TSV, text, .parquet, .xlsx or .npy")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _table(
    layout: Layout, rows: Iterable[Row], decimal: str | None, usual: str | None
) -> pd.DataFrame:
    names = _names(layout.names or map(_default_name, range(layout.width)))
    table = as_frame(data_rows(rows, layout), names, layout.unit, decimal, usual)
    # Leading and trailing separators make columns with neither a name nor a value.
    named = np.array(layout.names or [""] * layout.width, bool)
    table = table.loc[:, named | table.notna().any().to_numpy()]
    if not layout.names:
        table.columns = names[: table.shape[1]]
    for name, cell in table.iloc[-1].dropna().head(1).items():
        if _TOTAL.fullmatch(str(cell)) and (table[name] == cell).sum() == 1 < len(table):
            raise ValueError(
                f"{layout.unit} {table.index[-1]} is a summary row ({cell!r}); delete it"
            )
    return table


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """A table that was stored with its types, with its named index among the columns."""
    if table.empty:
        raise ValueError("no data rows")
    if levels := [name for name in table.index.names if name and name not in table]:
        table = table.reset_index(levels)
    for name in table.columns[table.dtypes == "object"]:
        table[name] = table[name].map(lambda c: c if pd.api.types.is_scalar(c) else str(c))
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    return table.set_axis(_names(map(str, table.columns)), axis=1)


def _default_name(column: int | str) -> str:
    return column if isinstance(column, str) else f"x{column + 1}"


def _names(header: Iterable[str]) -> list[str]:
    names = [tidy(name) or f"unnamed{k}" for k, name in enumerate(header, start=1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; give each its own name, in one row")
    return names
