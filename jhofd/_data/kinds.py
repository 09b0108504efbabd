"""Whether a column of a data frame holds numbers, labels, dates or durations, and its values."""

import re
from typing import Literal

import numpy as np
import pandas as pd

Kind = Literal["number", "label", "date", "duration"]

# Up to this many different numbers among words are labels too, as in "1", "2", "3 or more".
FEW_NUMBERS = 5
# Up to this many different amounts such as "10%" are the settings of a design, and so labels.
FEW_AMOUNTS = 20
# Codes repeat, and measurements seldom do: the share of a column's cells that may be distinct.
MOST_DISTINCT = 0.8

PADDED = re.compile(r"0\d+")
_LONG_DIGITS = re.compile(r"\d{4,}")
# Meant as a number, whether or not it can be read as one: 1,234.5, (3.2), 12%, <0.1
_AMOUNT = re.compile(r"[-+\u2212(<>~$€£ ]*([.,' ]?\d)+([eEdD][-+]?\d+)?[-)%€ ]*")
_INFERRED: dict[str, Kind] = {
    "boolean": "label",
    "categorical": "label",
    "date": "date",
    "datetime": "date",
    "datetime64": "date",
    "period": "date",
    "timedelta": "duration",
    "timedelta64": "duration",
}


def kind_of(column: pd.Series) -> Kind:
    """What a column holds. Text is labels, unless it is mostly numbers that are not codes."""
    if column.dtype.kind in "fiuc":
        return "number"
    if kind := _INFERRED.get(pd.api.types.infer_dtype(column)):
        return kind
    cells = column.dropna()
    distinct = pd.Series(cells.unique(), dtype=object)
    text = distinct.astype(str).str.strip()
    if all(isinstance(cell, str) for cell in distinct) and _are_codes(text, len(cells)):
        return "label"
    numbers = pd.to_numeric(text, errors="coerce").notna().sum()
    if numbers == len(text) or numbers > max(FEW_NUMBERS, len(text) / 2):
        return "number"
    amounts = sum(bool(_AMOUNT.fullmatch(cell)) for cell in text)
    return "number" if amounts > max(FEW_AMOUNTS, len(text) / 2) else "label"


def _are_codes(distinct: pd.Series, cells: int) -> bool:
    """Digits with a leading zero, or long runs of digits that repeat and have one width."""
    if distinct.empty or distinct.str.contains(".", regex=False).any():
        return False
    if any(map(PADDED.fullmatch, distinct)):
        return True
    alike = all(map(_LONG_DIGITS.fullmatch, distinct)) and distinct.str.len().nunique() == 1
    return alike and len(distinct) <= MOST_DISTINCT * cells


def refuse_cells(column: pd.Series, bad: np.ndarray | pd.Series, demand: str, remedy: str) -> None:
    """Raise at the first bad cell, if there is one."""
    if len(cells := column[np.asarray(bad)]):
        more = f" (and {len(cells) - 1:,} more)" * (len(cells) > 1)
        place = f"{column.index.name or 'row'} {cells.index[0]}{more}"
        raise ValueError(f"{demand}, but {place} holds {str(cells.iloc[0])[:60]!r}: {remedy}")


def as_numbers(column: pd.Series, place: str, remedy: str = "correct it") -> np.ndarray:
    """The column as floats. `place` names it in the error for a cell that is not a number."""
    if column.dtype.kind in "cmM":
        raise ValueError(
            f"{place} holds {column.dtype} values: convert it to real numbers or drop it"
        )
    plain = column if column.dtype.kind in "fiub" else column.astype(object)
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    stray = np.isnan(numbers) & column.notna().to_numpy()
    refuse_cells(column, stray & (column.dtype.kind != "f"), f"{place} must be numeric", remedy)
    return numbers


def as_times(column: pd.Series, kind: Kind, place: str) -> np.ndarray:
    """Dates as days since 1970 in UTC, or durations as seconds. Numbers are on that axis already.

    A date with no time zone is taken to be in UTC.
    """
    found = kind_of(column)
    if found == "number":
        return as_numbers(column, place)
    if found not in (kind, "label"):
        raise ValueError(f"{place} holds {found}s, but the model was fitted to {kind}s")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if kind == "date":
        dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
        times = dates.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
        numbers = times / np.timedelta64(1, "D")
    else:
        numbers = pd.to_timedelta(column, errors="coerce").to_numpy() / np.timedelta64(1, "s")
    stray = np.isnan(numbers) & column.notna().to_numpy()
    refuse_cells(column, stray, f"{place} must hold {kind}s", "correct it")
    return numbers
