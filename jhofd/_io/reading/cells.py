"""From cells of text to columns of numbers, booleans, dates or labels."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from ..._data.kinds import PADDED

# Narrower than pandas' list, because "None" is a common category label.
MISSING = {"", "?", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NULL", "null"}
_MISSING = pa.array(MISSING, pa.large_string())
_BLOCK = 1 << 16
_SAMPLE_CELLS = 10_000
_OTHER = {".": ",", ",": "."}
_MINUS = "\u2212"
_GROUPING = " '\u2019\u00a0\u202f"
# How numbers are written with each decimal mark. Fortran's exponents start with a D.
_FORMS = {
    mark: rf"[-+{_MINUS}]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}{_GROUPING}][0-9]{{3}})+)"
    rf"([{mark}][0-9]*)?|[{mark}][0-9]+)([eEdD][-+]?[0-9]+)?"
    for mark, other in _OTHER.items()
}
_NUMBER = re.compile(rf"{_FORMS['.']}|{_FORMS[',']}|[-+]?(?i:inf|infinity)")
AMBIGUOUS = re.compile(rf"[-+{_MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}")
"""Is 1,234 about one, or over a thousand?"""


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def has_number(cells: Iterable[str]) -> bool:
    """Whether any cell is a number."""
    return any(map(is_number, cells))


def to_float(cell: str) -> float:
    """A number's value, for comparing it with its neighbours."""
    mark = "." if re.fullmatch(_FORMS["."], cell) else ","
    return float(
        cell.translate(str.maketrans(f"{mark}dD{_MINUS}", ".ee-", _OTHER[mark] + _GROUPING))
    )


def decimal_mark(rows: list[list[str]], separator: str) -> str | None:
    """The decimal mark that most cells show, if any does."""
    cells = list(islice(chain.from_iterable(reversed(rows)), _SAMPLE_CELLS))
    valid = Counter(
        {mark: sum(bool(re.fullmatch(_FORMS[mark], c)) for c in cells) for mark in ".,"}
    )
    if valid["."] == valid[","]:
        return "." if separator == "," else None
    return valid.most_common(1)[0][0]


def as_frame(
    rows: Iterable[tuple[int, list[str]]],
    names: list[str],
    unit: str,
    decimal: str | None,
    usual: str | None,
) -> pd.DataFrame:
    """The rows as typed columns. `decimal` is the user's mark, and `usual` the file's."""
    lines = []
    blocks = []
    block: list[str] = []
    for line, row in rows:
        lines.append(line)
        block += row
        if len(block) > _BLOCK:  # Arrow needs a fraction of the memory of Python's strings
            blocks.append(pa.array(block, pa.large_string()))
            block = []
    blocks.append(pa.array(block, pa.large_string()))
    if not lines:
        raise ValueError("no data rows")
    cells = pc.utf8_trim_whitespace(pa.concat_arrays(blocks))
    cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
    index, starts = pd.Index(lines, name=unit), np.arange(len(lines)) * len(names)
    columns = {
        name: _typed(cells.take(starts + k), name, index, decimal, usual)
        for k, name in enumerate(names)
    }
    return pd.DataFrame(columns, index)


def _typed(
    cells: pa.Array, name: str, index: pd.Index, decimal: str | None, usual: str | None
) -> np.ndarray | pd.Series:
    if (decimal or usual) == "." and (numbers := _cast(cells)) is not None:
        return numbers
    text = pd.Series(pd.arrays.ArrowExtensionArray(cells), index, name=name)
    present = text.dropna()
    if 2 * sum(map(is_number, head := present.head(_SAMPLE_CELLS))) >= len(head):
        text = _with_points(text, decimal, usual)
        if (numbers := _cast(pa.array(text))) is not None:
            return numbers
    elif present.str.lower().isin(["true", "false"]).all():
        return (present.str.lower() == "true").astype(bool).reindex(index)
    elif (dates := _dates(present.astype(object))) is not None:
        return dates.reindex(index)
    # A stray word is no error yet: the column may be ignored, or be marked categorical.
    codes, labels = text.factorize()
    return np.array([*map(tidy, labels), np.nan], object)[codes]


def _cast(cells: pa.Array) -> np.ndarray | None:
    """The cells as integers or floats, unless one is a word, or a code such as 02017."""
    with suppress(pa.ArrowInvalid):
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return numbers
        if not pc.any(pc.match_substring_regex(cells, f"^{PADDED.pattern}$")).as_py():
            with suppress(pa.ArrowInvalid):
                numbers = cells.cast(pa.int64()).to_numpy(zero_copy_only=False)
            return numbers
    return None


def _with_points(text: pd.Series, decimal: str | None, usual: str | None) -> pd.Series:
    """The column with its numbers written plainly."""

    def matches(pattern: str) -> pd.Series:
        return text.str.fullmatch(f"({pattern})").fillna(False).astype(bool)

    valid = {mark: matches(form) for mark, form in _FORMS.items()}
    shown = [mark for mark, other in _OTHER.items() if (valid[mark] & ~valid[other]).any()]
    mark = decimal or (shown[0] if len(shown) == 1 else usual or ".")
    if not decimal and len(doubtful := text[matches(AMBIGUOUS.pattern)]):
        if doubtful.str.contains(_OTHER[mark], regex=False).any():
            # Thousands need a sign: other cells plainly have them, or the column has no fractions.
            grouped = matches(rf".*[{_OTHER[mark]}].*[.,].*") & valid[mark]
            sure = grouped.any() or (usual and not shown)
        else:  # 1.867 among whole numbers such as 536 may be one of them
            sure = shown or usual or not matches("-?[0-9]{2,3}").any()
        if not sure:
            raise ValueError(
                f"column {text.name!r}, {text.index.name} {doubtful.index[0]}: the mark in "
                f"{doubtful.iloc[0]!r} could set off decimals or thousands; set the option decimal"
            )
    for own, where in [(mark, valid[mark]), (_OTHER[mark], valid[_OTHER[mark]] & ~valid[mark])]:
        plain = text.str.replace(f"[{_OTHER[own]}{_GROUPING}]", "", regex=True)
        for old, new in [(own, "."), ("d", "e"), ("D", "e"), (_MINUS, "-")]:
            plain = plain.str.replace(old, new, regex=False)
        text = text.mask(where, plain)
    return text


def _dates(text: pd.Series) -> pd.Series | None:
    """The cells as dates, if they can be read so in just one way."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns when the day is not where told
        first, second = (guess_datetime_format(text.iloc[0], day) or "" for day in (False, True))
    if "%d" not in first or "%Y" not in first:
        return None
    forms = {first} if first.startswith("%Y") else {first, second}
    if first.startswith("%Y-%m-%d"):  # which may leave out times and fractions that are zero
        forms = {"ISO8601"}
    readings = [
        pd.to_datetime(text, format=form, errors="coerce", utc=True) for form in forms if form
    ]
    readings = [dates.dt.tz_localize(None) for dates in readings if not dates.hasnans]
    return readings[0] if readings and readings[0].equals(readings[-1]) else None
