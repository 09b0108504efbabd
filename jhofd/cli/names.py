"""Find columns by the names, positions and ranges that a user types."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from .._io.reading.cells import tidy

_RANGE = re.compile(r"(-?\d+)(?:\s*(?:-|:|\.\.)\s*(-?\d+))?")

Columns = str | int | Iterable[str | int]


def resolve(names: Iterable[str], wanted: Columns) -> list[str]:
    """The columns meant by names, positions from 1, ranges or comma-separated lists of these.

    >>> resolve(["Flow rate", "b", "c", "y"], ["flowrate", "2-3", -1])
    ['Flow rate', 'b', 'c', 'y']
    """
    known = list(names)
    items = [wanted] if isinstance(wanted, str | int) else wanted
    return list(dict.fromkeys(name for item in items for name in _resolve(known, item)))


def _resolve(names: list[str], item: str | int) -> list[str]:
    if isinstance(item, str) and (name := match(item, names)) is not None:
        return [name]
    text = str(item).strip()
    if span := _RANGE.fullmatch(text):
        first, last = (_position(int(end or span[1]), len(names)) for end in span.groups())
        if first > last:
            raise ValueError(f"the column range {text!r} runs backwards")
        return names[first : last + 1]
    if "," in text:
        return resolve(names, [part for part in text.split(",") if part.strip()])
    raise ValueError(f"no column {text!r}; {hint(text, names)}")


def _position(number: int, count: int) -> int:
    if not 1 <= abs(number) <= count:
        raise ValueError(f"no column {number}; positions run from 1 to {count}, or back from -1")
    return number - 1 if number > 0 else count + number


def match(wanted: str, names: Sequence[str]) -> str | None:
    """The name spelled exactly so, or else the only one that differs in case and spaces."""
    if wanted in names:
        return wanted
    key = fold(wanted)
    matches = [name for name in names if fold(name) == key]
    if len(matches) > 1:
        raise ValueError(f"{wanted!r} could be any of {listed(matches)}; spell it exactly")
    return matches[0] if matches else None


def fold(name: str) -> str:
    """A name without its case, its spaces, and the quote that keeps it text in a spreadsheet."""
    return tidy(name).replace(" ", "").removeprefix("'").casefold()


def hint(wanted: str, names: Sequence[str]) -> str:
    """The nearest name, or else the first few."""
    folded, key = {fold(name): name for name in names}, fold(wanted)
    close = get_close_matches(key, folded, n=1) or [name for name in folded if key and key in name]
    return f"did you mean {folded[close[0]]!r}?" if close else f"there are {listed(names)}"


def listed(names: Sequence[str]) -> str:
    """The first few names."""
    return ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
