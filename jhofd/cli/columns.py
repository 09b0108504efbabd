"""Choose the targets and inputs from a table, and give their labels one spelling."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.kinds import as_numbers, kind_of, refuse_cells
from .._io.reading.cells import tidy
from .aside import find_clusters, mostly_numbers, reason_to_set_aside
from .names import Columns, fold, hint, listed, match, resolve

CLUSTERS = "clusters of rows"
# A whole number's ".0", and the quote that keeps a label as text in a spreadsheet.
_NEEDLESS = re.compile(r"^(-?\d+)\.0$|^'(?=[-+=@])")


class Selection(NamedTuple):
    """The parts of a table, each with the table's index. Missing values stay, as NaN."""

    X: pd.DataFrame
    y: pd.DataFrame  # a column per target
    weights: pd.Series | None
    clusters: pd.Series | None
    set_aside: dict[str, str]  # column: reason


def select(
    table: pd.DataFrame,
    targets: Columns,
    *,
    inputs: Columns = (),
    ignore: Columns = (),
    categorical: Columns = (),
    weights: Columns = (),
    clusters: Columns = (),
    key: str | None = None,
) -> Selection:
    """Split a table into inputs, targets, weights and clusters.

    Unless `inputs` are given, every other column is one, except the `key` that joined two files
    and those with a reason to be set aside. Naming a column in `inputs` or `categorical` keeps it.
    """
    outputs, chosen, ignored, marked, weight, cluster = (
        resolve(table.columns, wanted)
        for wanted in (targets, inputs, ignore, categorical, weights, clusters)
    )
    if not outputs:
        raise ValueError("choose a target column")
    for role, names in [("the weights", weight), ("the clusters", cluster)]:
        if len(names) > 1:
            raise ValueError(f"{role} must be one column, not {listed(names)}")
    explicit = {*chosen, *marked}
    for name in outputs + weight:
        if name in explicit or (outputs + weight + cluster).count(name) > 1:
            role = "a target" if name in outputs else "the weights"
            raise ValueError(f"column {name!r} is {role}, so it cannot have another role too")

    excluded = {*outputs, *weight, *ignored, *set(cluster) - explicit}
    reasons = {
        name: "the key of both files" if name == key else reason_to_set_aside(table[name])
        for name in table.columns
        if name not in excluded and name not in explicit
    }
    aside = {name: reason for name, reason in reasons.items() if reason}
    set_aside = {} if chosen else dict(aside)
    kept = [name for name in chosen or table.columns if name not in excluded and name not in aside]
    if not kept:
        why = "".join(f"; {name!r} was set aside: {reason}" for name, reason in set_aside.items())
        raise ValueError(f"no input columns are left{why}")
    X = pd.DataFrame({name: _input(table[name], name in marked) for name in kept})
    y = pd.DataFrame({name: _target(table[name]) for name in outputs})
    if unit := cluster[0] if cluster else find_clusters(table, aside, X):
        set_aside |= {} if cluster else {unit: CLUSTERS}
    return Selection(
        X,
        y,
        weights=_numbers(table[weight[0]], "correct it") if weight else None,
        clusters=table[unit] if unit else None,
        set_aside=set_aside,
    )


def select_for_model(
    table: pd.DataFrame, names: Sequence[str], levels: Mapping[str, Collection[str]]
) -> pd.DataFrame:
    """A model's inputs, in its order and spelling. `levels` has the categorical ones' labels."""
    known, X = list(table.columns), {}
    for name in names:
        found = name if name in table else match(name, known)
        if found is None:
            raise ValueError(f"the model needs a column {name!r}; {hint(name, known)}")
        X[name] = _spelled_like(table[found], levels[name]) if name in levels else table[found]
    return pd.DataFrame(X)


def _input(column: pd.Series, marked: bool) -> pd.Series:
    kind = "label" if marked else kind_of(column)
    if kind == "number" or (not marked and mostly_numbers(column)):
        return _numbers(column, "correct it, or mark the column as categorical")
    return _categories(column, marked) if kind == "label" else column


def _target(column: pd.Series) -> pd.Series:
    if kind_of(column) == "label" and labels_of(column).map(_gist, "ignore").nunique() == 2:
        return _categories(column, marked=False)
    return _numbers(column, "a target must be numbers, or two labels such as yes and no")


def _numbers(column: pd.Series, remedy: str) -> pd.Series:
    numbers = as_numbers(column, f"column {column.name!r}", remedy)
    return pd.Series(numbers, column.index, name=column.name)


def labels_of(column: pd.Series) -> pd.Series:
    """Cells as the strings by which the library compares levels: 3.0 is "3"."""
    codes, values = pd.factorize(column)
    labels = [_NEEDLESS.sub(r"\1", tidy(text)) or None for text in values.astype(str)]
    return pd.Series(np.array([*labels, None], object)[codes], column.index, object, column.name)


def _gist(label: str) -> str:
    """A label without its case, its letters' width and a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _categories(column: pd.Series, marked: bool) -> pd.Series:
    labels = labels_of(column)
    counts = Counter(labels.dropna())
    # Male and MALE take the commoner spelling; in a code such as Aa, case may be the meaning.
    usual: dict[str, str] = {}
    spelling = {
        label: usual.setdefault(_gist(label), label) if _is_word(label) else label
        for label, _ in counts.most_common()
    }
    labels = labels.map(spelling)
    for label in () if marked else dict.fromkeys(spelling.values()):
        if (other := usual.setdefault(_gist(label), label)) != label:
            remedy = "spell them alike, or mark the column as categorical to keep them apart"
            refuse_cells(column, labels == label, f"column {column.name!r} has {other!r}", remedy)
    return labels.astype("category")


def _is_word(label: str) -> bool:
    ordinary = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return ordinary and (len(label) > 2 or label.lower() == "no")


def _spelled_like(column: pd.Series, levels: Collection[str]) -> pd.Series:
    """The labels as the model spells them. Those that it never saw stay as they are."""

    def loosely(label: str) -> str:
        # A file with only "1" and "2" of the levels "01", "02" and "X" means the first two.
        return str(int(label)) if label.isdecimal() else _gist(fold(label))

    counts = Counter(map(loosely, levels))
    known = {loosely(level): level for level in levels if counts[loosely(level)] == 1}
    labels = labels_of(column)
    spelling = {label: known.get(loosely(label), label) for label in labels.dropna().unique()}
    return labels.map(spelling).astype("category")
