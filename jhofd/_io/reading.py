"""Read a table as people save it, with no format flags."""

import csv
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit
from pandas.api.types import is_scalar

# In this order, after any byte-order mark: a table has too few letters for a statistical guess.
_ENCODINGS = ["utf-8", "windows-1252"]
# Narrower than pandas' list, because "None" is a common category label.
_MISSING = {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NULL", "null"}
_NUMBER = re.compile(r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[iI]nf)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # is 1,234 about one, or over a thousand?
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_SAMPLE_LINES = 100

Row = list[str]
Lines = dict[int, str]  # by line number


class _Layout(NamedTuple):
    separator: str  # " " stands for any run of spaces and tabs
    decimal: str
    header: Row  # empty if the file has none
    width: int
    first_line: int


def read_table(path: str | Path, sheet: str | None = None) -> pd.DataFrame:
    """Read CSV, TSV, whitespace-separated text, Parquet or xlsx.

    The index holds the file's line (or row) numbers, from 1, so that errors can name a cell.
    Without a header the columns are x1, x2, ... `sheet` is needed only for a workbook with
    several tables. A file that cannot be read in just one way raises a `ValueError`.
    """
    path = Path(path)
    try:
        if sheet is not None and path.suffix.lower() not in (".xlsx", ".xlsm"):
            raise ValueError(f"only an xlsx workbook has sheets, so there is none named {sheet!r}")
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return _read_parquet(path)
            case ".xlsx" | ".xlsm":
                return _parse(_sheet_text(path, sheet), separators="\t").rename_axis("row")
            case ".xls" | ".xlsb" | ".ods":
                raise ValueError("this kind of workbook is not supported; save it as xlsx or CSV")
        text = UnicodeDammit(path.read_bytes(), user_encodings=_ENCODINGS).unicode_markup
        if text is None or re.search(r"[\x01-\x08]", text[:1000]):
            raise ValueError("not a text file; give CSV, TSV, text, .parquet or .xlsx")
        return _parse(text, separators="\t;,| ").rename_axis("line")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path.name}: {error}") from error


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _read_parquet(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if table.empty:
        raise ValueError("no data rows")
    if any(table.index.names):
        table = table.reset_index()
    for name in table.columns[table.dtypes == "object"]:
        table[name] = table[name].map(lambda cell: cell if is_scalar(cell) else str(cell))
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    return table.set_axis(_names(map(str, table.columns)), axis=1)


def _sheet_text(path: Path, sheet: str | None) -> str:
    """A worksheet as tab-separated lines, so that it follows the same rules as text."""
    import openpyxl  # slow to import, and seldom needed

    sheets = {}
    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for page in book.worksheets:
                page.reset_dimensions()  # some writers store a wrong size, which would cut rows off
                sheets[page.title] = [
                    ["" if cell is None else tidy(str(cell)) for cell in row] for row in page.values
                ]
    except (BadZipFile, LookupError, SyntaxError, EOFError, zlib.error) as error:
        raise ValueError("damaged, or not an xlsx workbook") from error
    if sheet is None:
        tables = [name for name, rows in sheets.items() if sum(map(_has_number, rows)) > 1]
        if len(tables) > 1:
            raise ValueError(f"the sheets {tables} each hold a table; choose one")
        sheet = (tables or list(sheets))[0]
    if sheet not in sheets:
        raise ValueError(f"no sheet {sheet!r}; the sheets are {list(sheets)}")
    width = max(map(len, sheets[sheet]), default=0)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(r + [""] * (width - len(r)) for r in sheets[sheet])
    return text.getvalue()


def _parse(text: str, separators: str) -> pd.DataFrame:
    text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t\xa0,;"')}
    if not lines:
        raise ValueError("the file is empty")
    layout = _choose_layout(dict(zip(list(lines)[:_SAMPLE_LINES], lines.values())), separators)
    lines = {n: line for n, line in lines.items() if n >= layout.first_line}
    # Under a first column of text, "# 5" could be a value.
    if _NUMBER.match(next(iter(lines.values()), "").lstrip()):
        lines = {n: line for n, line in lines.items() if not line.startswith("# ")}
    table = _read_rows(lines, layout)

    # Leading and trailing separators make columns with neither a name nor a value.
    header = layout.header or [""] * layout.width
    table = table.loc[:, table.notna().any().to_numpy() | np.array(header, dtype=bool)]
    names = (header[k] if layout.header else f"x{i}" for i, k in enumerate(table.columns, start=1))
    table.columns = pd.Index(_names(names))
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        table[name] = _clean(table[name], layout.decimal)
    _refuse_totals(table)
    return table


def _choose_layout(sample: Lines, separators: str) -> _Layout:
    """The separator, decimal mark and header row that make the first lines a numeric table."""
    splits = {separator: dict(_split(sample, separator)) for separator in separators}
    # A tie goes to the earlier separator: commas and spaces also occur inside values.
    separator = max(separators, key=lambda s: _merit(list(splits[s].values()), s))
    rows = splits[separator]
    body = [row for row in rows.values() if _has_number(row)] or list(rows.values())
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    body = [row for row in body if len(row) == width]
    cells = (cell for row in body for cell in row if "," in cell or "." in cell)
    marks = Counter("," in cell for cell in cells if _shows_decimal_mark(cell))
    header, first_line = _find_header(rows, body)
    # Where commas are free to mark decimals, the point of 1.867 above 536 may mark thousands.
    free = separator != "," and "," in separators and not marks
    grouped = free and any(map(_may_group_thousands, zip(*body)))
    decimal = "," if grouped or marks[True] > marks[False] else "."
    return _Layout(separator, decimal, header, len(header) or width, first_line)


def _may_group_thousands(column: Sequence[str]) -> bool:
    pointed = any("." in cell and _THOUSANDS.fullmatch(cell) for cell in column)
    return pointed and any(re.fullmatch(r"-?\d{2,3}", cell) for cell in column)


def _merit(rows: list[Row], separator: str) -> tuple[bool, bool]:
    """Whether the separator sets numbers apart, and whether it splits the lines at all."""
    rows = [row for row in rows[len(rows) // 2 :] if not row[0].startswith("# ")]  # below titles
    split = [row for row in rows if len(row) > 1 or separator == " "]
    # In "1.5 2.5<tab>3.5" the tab is only more white space; in "1,5 2,5" no comma separates.
    numeric = [row for row in split if _has_number(row) and not any(map(_is_run, row[:2]))]
    return 2 * len(numeric) > len(rows), 2 * len(split) > len(rows)


def _find_header(rows: dict[int, Row], body: list[Row]) -> tuple[Row, int]:
    """The column names, if any, and the line on which the data start."""
    values = [[cell for cell in column if cell not in _MISSING] for column in zip(*body)]
    used = [k for k, column in enumerate(values) if column] or [0]
    numeric = [k for k in used if 2 * sum(map(_is_number, values[k])) >= len(values[k]) > 0]
    above: list[tuple[int, Row]] = []
    for (line, row), below in zip(rows.items(), [*rows.values(), []][1:]):
        fits = used[-1] < len(row) and not any(row[len(values) :])
        # A title may have as many words as the table has columns.
        title = numeric and below and line + 1 not in rows and not _has_number(row + below)
        if fits and not title and not row[0].startswith("# "):
            filled = [k for k in numeric if row[k] not in _MISSING]
            cells = [row[k] for k in filled]
            others = [[other[k] for k in filled] for other in body if other is not row]
            full = all(row[k] for k in used[1:])  # an index column has no name
            if full and (not numeric or _are_names(line, cells, others or [cells])):
                return row, line + 1 + "".join(row).count("\n")
            if full or (_has_number(cells) and all(_is_number(cell) for cell in row if cell)):
                break
        above.append((line, row))

    # Data came before any complete header. Above may be rows with gaps, a header with gaps or
    # in a comment (as np.savetxt writes it), and titles.
    fits = True
    for number, row in reversed(above):
        comment = row[0].startswith("#")
        row = row[1:] if row[0] == "#" and len(row) != len(values) else row
        alone = not any(row[1:]) and (len(used) > 2 or number < line - 1)
        fits = fits and len(row) == len(values) and not alone
        if fits and not _has_number([row[k] for k in numeric]):
            return [row[0].removeprefix("# "), *row[1:]], line
        if fits and not comment:
            line = number
        elif not comment and (not alone or _has_number(row)):
            raise ValueError(
                f"line {number} has {len(row)} fields but the rows below have {len(values)}; "
                "give each column one name, or start the line with # if it is a comment"
            )
    return [], line


def _are_names(line: int, cells: Row, data: list[Row]) -> bool:
    """Whether the cells on top of the numeric columns are their names, or their first values."""
    numbers = [cell for cell in cells if _is_number(cell)]
    words = [cell for cell in cells if not _is_number(cell)]
    steps = {_to_float(b) - _to_float(a) for a, b in pairwise(numbers)}
    whole = len(numbers) > 2 and all(map(str.isdigit, numbers))
    if words:
        wavelengths = (whole or len(numbers) > 10) and min(steps) > 0
        if wavelengths or len(words) > len(numbers):
            return True
        doubt = f"mixes numbers with {words[0]!r}"
    elif whole and steps == {1} and 2 * sum(map(str.isdigit, data[-1])) < len(numbers):
        if numbers[0] == "0" or len(numbers[0]) == 4:  # pandas' default names, or years
            return True
        doubt = f"counts up from {numbers[0]}"
    elif len(numbers) > 2 and min(steps) * max(steps) > 0 and _stands_out(cells, data):
        if len(numbers) > 10:  # wavelengths or times
            return True
        doubt = "holds ordered numbers that are unlike those below"
    else:
        return False
    raise ValueError(
        f"line {line} {doubt}, so it could be a header or data; "
        "correct it, or give the columns names that start with a letter"
    )


def _stands_out(cells: Row, data: list[Row]) -> bool:
    """Whether most cells are far from their column's values, or have far fewer digits."""

    def odd(cell: str, column: Sequence[str]) -> bool:
        numbers = list(filter(_is_number, column)) or [cell]
        low, high = (end(map(_to_float, numbers)) for end in (min, max))
        far = not 2 * low - high <= _to_float(cell) <= 2 * high - low
        return far or 2 * len(cell) <= np.median(list(map(len, numbers)))

    return len(data) > 9 and 2 * sum(map(odd, cells, zip(*data))) > len(cells)


def _read_rows(lines: Lines, layout: _Layout) -> pd.DataFrame:
    if not lines:
        raise ValueError("no data rows")
    checked = _check_rows(lines, layout)
    first = next(checked)  # pandas would take a long first row's extra fields for an index
    padding = layout.separator + " "
    try:
        table = pd.read_csv(
            io.BytesIO("\n".join(line.rstrip(padding) for line in lines.values()).encode()),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal=layout.decimal,
            names=range(layout.width),
            na_values=_MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        last = max(checked, default=first)  # raises if a row is too long
        raise ValueError(f"line {last} opens a quote that is never closed") from error
    # pandas pads short rows and joins quoted lines silently; look closer only if it may have.
    suspect = len(table) != len(lines) or table.iloc[:, -1].hasnans
    table.index = pd.Index([first, *checked] if suspect else list(lines))
    return table


def _check_rows(lines: Lines, layout: _Layout) -> Iterator[int]:
    """Yield the line on which each row starts, and raise at a row of the wrong length."""
    needed = max((k for k, name in enumerate(layout.header, 1) if name), default=layout.width)
    separator = layout.separator
    for line, row in _split(lines, separator):
        # A line break in a text is fine, but not if the text holds a whole row's separators.
        if '"' in lines[line] and any("\n" in c and c.count(separator) >= needed - 1 for c in row):
            raise ValueError(f"line {line} opens a quote that swallows the rows below")
        if len(row) < needed or any(row[layout.width :]):
            raise ValueError(
                f"line {line} has {len(row)} fields but the table has {needed} columns: "
                f"{lines[line][:60]!r}"
            )
        yield line


def _split(lines: Lines, separator: str) -> Iterator[tuple[int, Row]]:
    """Yield each row with the line on which it starts."""
    texts: Iterable[str] = lines.values()
    if separator == " ":
        texts = (line.replace("\t", " ").strip() for line in texts)
    reader = csv.reader((f"{t}\n" for t in texts), delimiter=separator, skipinitialspace=True)
    numbers, consumed = list(lines), 0
    for row in reader:
        yield numbers[consumed], [cell.strip() for cell in row] or [""]
        consumed = reader.line_num


def _clean(column: pd.Series, decimal: str) -> pd.Series:
    """Strip a column that pandas left as text, and convert the numbers that it missed."""
    text = column.dropna().astype(str).str.strip()
    text = text[~text.isin(_MISSING)]
    head = text.head(1000)
    if 2 * sum(map(_is_number, head)) < len(head):
        return text.reindex(column.index)
    text = text.str.replace("\u2212", "-")
    for mark in ",.":
        marked = text[text.str.contains(mark, regex=False)]
        if mark != decimal and not any(map(_shows_decimal_mark, marked)):
            for line, cell in marked.items():
                if _THOUSANDS.fullmatch(cell):
                    raise ValueError(
                        f"column {column.name!r}, line {line}: the {mark!r} in {cell!r} could mark "
                        "decimals or thousands; use decimal points and no thousands separators"
                    )
    # A stray word is no error yet: the column may be ignored, or be marked categorical.
    commas = text[text.str.contains(",", regex=False)]
    text.update(commas.map(lambda cell: cell.replace(",", ".") if _is_number(cell) else cell))
    numbers = pd.to_numeric(text, errors="coerce")
    return (text if numbers.hasnans else numbers).reindex(column.index)


def _refuse_totals(table: pd.DataFrame) -> None:
    for name, cell in table.iloc[-1].dropna().head(1).items():
        if _TOTAL.fullmatch(str(cell)) and (table[name] == cell).sum() == 1 < len(table):
            raise ValueError(f"line {table.index[-1]} is a summary row ({cell!r}); delete it")


def _names(header: Iterable[str]) -> list[str]:
    names = [tidy(name) or f"unnamed{k}" for k, name in enumerate(header, start=1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; give each its own name, in one row")
    return names


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _has_number(row: Row) -> bool:
    return any(map(_is_number, row))


def _is_run(cell: str) -> bool:
    parts = cell.split()
    grouped = re.fullmatch(r"-?\d{1,3}(\s\d{3})+([.,]\d+)?", cell)  # one number: 1 234,5
    return len(parts) > 1 and all(map(_is_number, parts)) and not grouped


def _shows_decimal_mark(cell: str) -> bool:
    return _is_number(cell) and not _THOUSANDS.fullmatch(cell)


def _to_float(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\u2212", "-"))
