"""Columns that are about the rows, and not inputs: counters, identifiers, dates and free text."""

import re

import numpy as np
import pandas as pd

from .._data.kinds import kind_of
from .._data.rows import FEWEST_ROWS

ROW_NUMBERS, RUN_NUMBERS, IDENTIFIERS = "row numbers", "run numbers", "identifiers"
DATES = "dates or times"
_MIN_COUNTER_ROWS = 20  # a shorter 1, 2, 3, ... is as likely to be a design variable
_FEW_LABELS = 10
_SAMPLE_CELLS = 1000

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z]I[dD]")
_NUMBERED = r"[\W_]*(n[or]|num|number|names?)?\W*"
_RUN_NAME = re.compile(rf"(?i)\W*(run|sim|simulation|reali[sz]ation){_NUMBERED}")
_COUNTER_NAME = re.compile(
    rf"(?i)#|unnamed.*|index|idx|n[or]\.?|\W*(row|case|obs|record|sample|serial){_NUMBERED}"
)
_DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datetime|timestamp)([\W_].*)?")
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_DATE = re.compile(
    rf"""(?ix) ([a-z]{{3,9}},?\s)?  # a weekday
    ( \d{{4}} ([-/.]) \d\d? \3 \d\d? | \d\d? ([-/.]) \s? \d\d? \4 \s? (\d\d){{1,2}}
    | (19|20)\d\d [-/] (\d\d?|[QW]\d\d?) | \d\d? / (19|20)\d\d | \d{{4}} 年 \d\d? 月 (\d\d? 日)?
    | \d+ (st|nd|rd|th)? [-/.\s]* {_MONTH} ([-/.,\s]* \d+)?
    | {_MONTH} [-/.\s]* \d+ (st|nd|rd|th)? ([-/,\s]+ \d+)?
    | \d\d? \.? \s [^\W\d]{{3,}} \.? \s (19|20)\d\d  # a month in another language
    | \d\d? : \d\d (:[\d.]+)? (\s?[ap]m)? | \d{{8}} T \d+ Z?
    ) ([T,\s]+ \d\d? : \d\d .*)?"""
)


def reason_to_set_aside(column: pd.Series) -> str | None:
    """Why the column is no input, unless the user says that it is."""
    name, values = str(column.name), column.dropna()
    if values.empty:
        return "empty"
    if (kind := kind_of(values)) in ("date", "duration") or _look_like_dates(values):
        return DATES
    if kind == "number" or mostly_numbers(values):  # a stray word is no error in an identifier
        numbers = pd.to_numeric(values, errors="coerce").dropna().to_numpy(float)
        return _reason_for_numbers(name, numbers) if len(numbers) else None
    count = values.nunique()
    if count > max(len(values) / 2, _FEW_LABELS) or count == len(values) >= _FEW_LABELS / 2:
        return f"free text or identifiers ({count} different values in {len(values)} rows)"
    return RUN_NUMBERS if _RUN_NAME.fullmatch(name) and count >= FEWEST_ROWS else None


def mostly_numbers(column: pd.Series) -> bool:
    """Whether a column of text has words, but in fewer cells than it has numbers."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return 0 < pd.to_numeric(column.dropna(), errors="coerce").isna().mean() <= 1 / 2


def _look_like_dates(values: pd.Series) -> bool:
    if values.dtype.kind in "iufb":
        return False
    sample = values.iloc[:: len(values) // _SAMPLE_CELLS + 1]
    return 2 * sum(bool(_DATE.fullmatch(str(cell))) for cell in sample) > len(sample)


def _reason_for_numbers(name: str, values: np.ndarray) -> str | None:
    """Order alone proves nothing: design variables, grids and years are sorted too."""
    low, high = values.min(), values.max()
    if _DATE_NAME.fullmatch(name) and low > 20_000:  # spreadsheet serial numbers, Unix times
        return DATES
    if not np.isfinite(values).all() or (values % 1).any():
        return None
    if low >= 1900_01_01 and high <= 2100_12_31:
        days = pd.to_datetime(values.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        if not days.hasnans and (values % 100 > 1).any():
            return DATES
    counts_rows = low in (0, 1) and (np.diff(values) == 1).all()
    if counts_rows and len(values) >= _MIN_COUNTER_ROWS:
        return ROW_NUMBERS
    runs, count = _RUN_NAME.fullmatch(name), len(np.unique(values))
    if (runs or _COUNTER_NAME.fullmatch(name)) and count == len(values):
        return ROW_NUMBERS
    if runs and count >= FEWEST_ROWS:
        return RUN_NUMBERS
    return IDENTIFIERS if _ID_NAME.fullmatch(name) else None


def find_clusters(table: pd.DataFrame, set_aside: dict[str, str], X: pd.DataFrame) -> str | None:
    """A run number or identifier that repeats, with an input that changes only when it does.

    Without such an input it may count the replicates of each setting, which share nothing.
    """
    varying = X.loc[:, X.nunique() > 1]
    for name, reason in set_aside.items():
        labels = table[name]
        if reason not in (RUN_NUMBERS, IDENTIFIERS) or labels.hasnans:
            continue
        repeats = FEWEST_ROWS <= labels.nunique() <= len(labels) / 2
        if repeats and (varying.groupby(labels).nunique() <= 1).all().any():
            return name
    return None
