"""Choose the targets and inputs from a table, and check their cells."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._io.reading import tidy

MAX_LEVELS = 256
_MIN_COUNTER_ROWS = 20  # a shorter 1, 2, 3, ... is as likely to be a design variable

_RANGE = re.compile(r"(-?\d+)(?:\s*(?:-|:|\.\.)\s*(-?\d+))?")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z]I[dD]")
_COUNTER_NAME = re.compile(
    r"(?i)#|unnamed.*|index|idx|n[or]\.?|(row|run|case|obs|record|sample|serial)"
    r"[\W_]*(n[or]\.?|num|number|names?|#)?"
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
# Meant as a number, whether or not it can be read as one: 1,234.5, (3.2), 12%, <0.1
_NUMBER_LIKE = re.compile(r"[-+\u2212(<>~$€£ ]*[.,]?\d[\d.,' ]*([eEdD][-+]?\d+)?[-)%€ ]*")

Columns = str | int | Iterable[str | int]


class Selection(NamedTuple):
    """The parts of a table, each with the table's index. Missing values stay, as NaN."""

    X: pd.DataFrame
    y: pd.DataFrame  # a column per target
    weights: pd.Series | None
    set_aside: dict[str, str]  # column: reason


def resolve(names: Iterable[str], wanted: Columns) -> list[str]:
    """The columns meant by names, positions from 1, ranges or comma-separated lists of these.

    >>> resolve(["Flow rate", "b", "c", "y"], ["flowrate", "2-3", -1])
    ['Flow rate', 'b', 'c', 'y']
    """
    known = list(names)
    items = [wanted] if isinstance(wanted, str | int) else wanted
    return list(dict.fromkeys(name for item in items for name in _resolve(known, item)))


def select(
    table: pd.DataFrame,
    targets: Columns,
    *,
    inputs: Columns = (),
    ignore: Columns = (),
    categorical: Columns = (),
    weights: str | int | None = None,
) -> Selection:
    """Split a table into inputs, targets and weights.

    Unless `inputs` are given, every other column is one, except row numbers, identifiers, free
    text, dates and empty columns. Naming a column in `inputs` or `categorical` keeps it.
    """
    outputs, chosen, ignored, marked, weight = (
        resolve(table.columns, wanted)
        for wanted in (targets, inputs, ignore, categorical, () if weights is None else weights)
    )
    if not outputs:
        raise ValueError("choose a target column")
    if len(weight) > 1:
        raise ValueError(f"the weights must be one column, not {_listed(weight)}")
    for name in outputs + weight:
        if name in chosen or name in marked or (name in outputs and name in weight):
            role = "a target" if name in outputs else "the weights"
            raise ValueError(f"column {name!r} is {role}, so it cannot have another role too")

    excluded, explicit = {*outputs, *weight, *ignored}, {*chosen, *marked}
    X, set_aside = {}, {}
    for name in chosen or table.columns:
        if name in excluded:
            continue
        column = table[name]
        if name not in explicit and (reason := _reason_to_set_aside(column)):
            set_aside[name] = reason
        elif name not in marked and _is_numeric(column):
            X[name] = _numbers(column, "correct it, or mark the column as categorical")
        else:
            X[name] = _categories(column, marked=name in marked)
    if not X:
        reasons = "".join(f"; {name!r} was set aside: {why}" for name, why in set_aside.items())
        raise ValueError(f"no input columns are left{reasons}")
    y = pd.DataFrame({name: _numbers(table[name], "a target must be numeric") for name in outputs})
    return Selection(pd.DataFrame(X), y, _weights(table[weight[0]]) if weight else None, set_aside)


def select_for_model(
    table: pd.DataFrame, names: Sequence[str], levels: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """A saved model's inputs, in its order and spelling. `levels` has the categorical ones."""
    known, X = list(table.columns), {}
    for name in names:
        found = name if name in table else _match(name, known)
        if found is None:
            raise ValueError(f"the model needs a column {name!r}; {_hint(name, known)}")
        column = table[found]
        X[name] = _known_levels(column, levels[name]) if name in levels else _numbers(column)
    return pd.DataFrame(X)


def _resolve(names: list[str], item: str | int) -> list[str]:
    if isinstance(item, str) and (name := _match(item, names)) is not None:
        return [name]
    text = str(item).strip()
    if span := _RANGE.fullmatch(text):
        first, last = (_position(int(end or span[1]), len(names)) for end in span.groups())
        if first > last:
            raise ValueError(f"the column range {text!r} runs backwards")
        return names[first : last + 1]
    if "," in text:
        return resolve(names, [part for part in text.split(",") if part.strip()])
    raise ValueError(f"no column {text!r}; {_hint(text, names)}")


def _position(number: int, count: int) -> int:
    if not 1 <= abs(number) <= count:
        raise ValueError(f"no column {number}; positions run from 1 to {count}, or back from -1")
    return number - 1 if number > 0 else count + number


def _match(wanted: str, names: Sequence[str]) -> str | None:
    """The name spelled exactly so, or else the only one that differs in case and spaces."""
    if wanted in names:
        return wanted
    key = _fold(wanted)
    matches = [name for name in names if _fold(name) == key]
    if len(matches) > 1:
        raise ValueError(f"{wanted!r} could be any of {_listed(matches)}; spell it exactly")
    return matches[0] if matches else None


def _fold(name: str) -> str:
    return tidy(name).replace(" ", "").casefold()


def _hint(wanted: str, names: Sequence[str]) -> str:
    folded, key = {_fold(name): name for name in names}, _fold(wanted)
    close = get_close_matches(key, folded, n=1) or [name for name in folded if key and key in name]
    return f"did you mean {folded[close[0]]!r}?" if close else f"there are {_listed(names)}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")


def _reason_to_set_aside(column: pd.Series) -> str | None:
    name, values = str(column.name), column.dropna()
    if values.empty:
        return "empty"
    if column.dtype.kind in "iuf":
        return _reason_for_numbers(name, values.to_numpy(float))
    if column.dtype.kind in "mM" or _share(_DATE, values) > 0.5:
        return "dates or times"
    if _is_numeric(column):  # with stray words, which are an error except in an identifier
        return "identifiers" if _ID_NAME.fullmatch(name) else None
    count = values.astype(str).nunique()
    if count > min(MAX_LEVELS, max(len(values) / 2, 10)) or count == len(values) > 4:
        return f"free text or identifiers ({count} different values in {len(values)} rows)"
    return None


def _reason_for_numbers(name: str, values: np.ndarray) -> str | None:
    """Order alone proves nothing: design variables, grids and years are sorted too."""
    low, high = values.min(), values.max()
    if _DATE_NAME.fullmatch(name) and low > 20_000:  # spreadsheet serial numbers, Unix times
        return "dates or times"
    if not np.isfinite(values).all() or (values % 1).any():
        return None
    if low >= 1900_01_01 and high <= 2100_12_31:
        days = pd.to_datetime(values.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        if not days.hasnans and (values % 100 > 1).any():
            return "dates or times"
    counts_rows = low in (0, 1) and (np.diff(values) == 1).all()
    if counts_rows and len(values) >= _MIN_COUNTER_ROWS:
        return "row numbers"
    if _COUNTER_NAME.fullmatch(name) and len(np.unique(values)) == len(values):
        return "row numbers"
    return "identifiers" if _ID_NAME.fullmatch(name) else None


def _share(pattern: re.Pattern[str], values: pd.Series) -> float:
    """The share of cells that match, judged on about a thousand spread over the column."""
    sample = values.iloc[:: len(values) // 1000 + 1]
    return sum(bool(pattern.fullmatch(tidy(str(cell)))) for cell in sample) / max(len(sample), 1)


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "iufbmM" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind in "iuf"
    values = column.dropna().astype(str)
    if _share(_DATE, values) > 0.5:
        return False
    # The distinct values count too, for a column in which most cells say "n.d."
    return (
        _share(_NUMBER_LIKE, values) >= 0.5 or _share(_NUMBER_LIKE, values.drop_duplicates()) > 0.8
    )


def _numbers(column: pd.Series, remedy: str = "correct it") -> pd.Series:
    plain = column if column.dtype.kind in "iufb" else column.astype(object)
    numbers = pd.to_numeric(plain, errors="coerce").astype(float)
    finite = np.isfinite(numbers.to_numpy())
    if not finite.all():
        _refuse(column, column.notna() & numbers.isna(), f"is not a plain number; {remedy}")
        _refuse(column, np.isinf(numbers), "is not finite")
    return numbers


def _weights(column: pd.Series) -> pd.Series:
    weights = _numbers(column, "weights must be numeric")
    _refuse(column, weights < 0, "is a negative weight")
    return weights


def _refuse(column: pd.Series, bad: pd.Series, problem: str) -> None:
    """Raise at the first bad cell, if there is one."""
    if not (cells := column[bad]).empty:
        more = f" (and {len(cells) - 1} more)" if len(cells) > 1 else ""
        place = f"column {column.name!r}, {column.index.name or 'row'} {cells.index[0]}{more}"
        raise ValueError(f"{place}: {str(cells.iloc[0])[:60]!r} {problem}")


def _labels(column: pd.Series) -> pd.Series:
    """Cells as the strings by which the library compares levels: 3.0 is "3"."""
    codes, values = pd.factorize(column)
    labels = [re.sub(r"^(-?\d+)\.0$", r"\1", tidy(str(value))) or None for value in values]
    return pd.Series(np.array([*labels, None], object)[codes], column.index, object, column.name)


def _categories(column: pd.Series, marked: bool) -> pd.Series:
    labels = _labels(column)
    counts = Counter(labels.dropna())
    # Male and MALE take the commoner spelling; in a code such as Aa, case may be the meaning.
    usual: dict[str, str] = {}
    spelling = {
        label: usual.setdefault(label.casefold(), label) if _is_word(label) else label
        for label, _ in counts.most_common()
    }
    labels, levels = labels.map(spelling), list(dict.fromkeys(spelling.values()))
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"column {column.name!r} has {len(levels)} levels, but a categorical input may have "
            f"at most {MAX_LEVELS}; group them, turn them into numbers or leave the column out"
        )
    for label in () if marked else levels:
        if (other := usual.setdefault(label.casefold(), label)) != label:
            problem = f"differs from {other!r} only in case; spell them alike, or mark the column"
            _refuse(column, labels == label, f"{problem} as categorical to keep them apart")
    return labels.astype("category")


def _is_word(label: str) -> bool:
    ordinary = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return ordinary and (len(label) > 2 or label.lower() == "no")


def _known_levels(column: pd.Series, levels: Sequence[str]) -> pd.Series:
    labels = _labels(column)
    # A file with only "01" and "02" of the levels "01", "02" and "X" is read as numbers.
    as_numbers = {str(int(level)): level for level in levels if level.isdecimal()}
    spelling = {}
    for label in labels.dropna().unique():
        spelling[label] = _match(label, levels) or as_numbers.get(label)
        if spelling[label] is None:
            problem = f"is not a level that the model knows; {_hint(label, levels)}"
            _refuse(column, labels == label, problem)
    return labels.map(spelling).astype(pd.CategoricalDtype(list(levels)))
