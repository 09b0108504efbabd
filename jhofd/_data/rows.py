"""Which of the user's rows a fit can use, and with what weights."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .columns import Columns, as_table, label, read_columns, read_outputs
from .options import one_of, warn

FEWEST_ROWS = 10
MISSING = ("auto", "drop", "keep", "raise")
INFINITE = ("raise", "drop")
MOST_DROPPED = 0.05
"""With missing="auto", the share of rows at which the inputs' gaps are kept."""
MOST_LEVELS = 256
FEW_LEVELS = 8
MOST_LEVELS_A_ROW = 0.8
"""Past this, and past `FEW_LEVELS`, a column names its rows and does not group them."""


@dataclass(frozen=True)
class Rows:
    """What became of the table's rows."""

    used: int
    effective: float
    """As many equally weighted rows would carry the same information."""
    dropped: int
    """For a missing value, or an infinite output."""
    missing: dict[str, int]
    """The values for which rows were dropped, counted by column."""
    reference: int = 0
    clusters: int = 0
    """How many independent units the rows form, or 0 if each row is one."""
    gaps: dict[str, int] = field(default_factory=dict)
    """The missing values that were kept as a value of their input, counted by column."""
    infinite: int = 0
    """How many of the dropped rows had an infinite output."""


class Usable(NamedTuple):
    """The rows that a fit uses."""

    inputs: Columns
    outputs: Columns
    """Its `levels` hold the labels of 0 and 1, for each yes-or-no output."""
    weights: np.ndarray
    """Positive, and summing to one."""
    clusters: np.ndarray | None
    """The number of each row's cluster, from 0, if the user gave labels."""
    labels: Any
    """What the user calls each row: a pandas index, or an array of positions."""
    rows: Rows


def _read_weights(weights: Any) -> Columns:
    found = read_columns(weights, "weights", {})
    if len(found.values) != 1:
        raise ValueError(f"weights must be one column, not {len(found.values)}")
    if (found.values < 0).any():
        raise ValueError(
            f"weights must not be negative, as in {found.where(0, int(np.nanargmin(found.values)))}"
        )
    return found


def _read_clusters(clusters: Any) -> Columns:
    table = as_table(clusters, "clusters")
    if table.shape[1] != 1:
        raise ValueError(f"clusters must be one column of labels, not {table.shape[1]}")
    if isinstance(table, np.ndarray) and table.dtype.kind in "fiubU":
        codes = np.unique(table[:, 0], return_inverse=True)[1]
        return read_columns(np.where(table[:, 0] == table[:, 0], codes, np.nan), "clusters")
    return read_columns(table, "clusters", {0: "label"})


def _check_alignment(parts: dict[str, Columns]) -> None:
    """Rows are matched by position, so their labels must agree or have nothing in common."""
    count = parts["X"].values.shape[1]
    for what, part in parts.items():
        if not len(part.values):
            raise ValueError(f"{what} has no columns")
        if part.values.shape[1] != count:
            raise ValueError(
                f"X has {count} rows but {what} has {part.values.shape[1]}: "
                "give one row of each for every run"
            )
    labelled = [(what, part.index) for what, part in parts.items() if part.index is not None]
    for what, index in labelled[1:]:
        first, own = labelled[0]
        ours, theirs = _shared_level(own, index), _shared_level(index, own)
        if ours.equals(theirs) or not (shared := set(ours) & set(theirs)):
            continue
        by_position = f"or pass {what}.to_numpy() to match rows by position"
        if shared == set(ours) == set(theirs):
            raise ValueError(
                f"{first} and {what} have the same row labels in another order: align them with "
                f"{what}.loc[{first}.index], {by_position}"
            )
        raise ValueError(
            f"{first} and {what} share only some of their row labels ({len(shared):,} of "
            f"{len({*ours, *theirs}):,}): keep those with {first}.align({what}, 'inner', axis=0), "
            f"{by_position}"
        )


def _shared_level(index: Any, other: Any) -> Any:
    """The level of a MultiIndex that a plain index is named after, or else the whole index."""
    has_it = other.name is not None and index.nlevels > 1 and other.name in index.names
    return index.get_level_values(other.name) if has_it else index


def _count(part: Columns, cells: np.ndarray) -> dict[str, int]:
    return {name: int(n) for name, n in zip(part.names, cells.sum(1)) if n}


def complete_rows(
    parts: list[Columns], missing: str, wanted: np.ndarray
) -> tuple[np.ndarray, dict[str, int]]:
    """Which of the `wanted` rows have no missing value, and the missing values by column.

    The columns in a part's `gaps` lack nothing: there "missing" is a value.
    """
    keep = wanted.copy()
    counts: Counter[str] = Counter()
    for part in parts:
        if not part.finite:
            gaps = np.isnan(part.values) & wanted
            gaps[list(part.gaps)] = False
            keep &= ~gaps.any(0)
            counts.update(_count(part, gaps))
    if counts:
        total = wanted.sum()
        lost = f"{total - keep.sum()} of {total} rows have missing values ({by_column(counts)})"
        if missing == "raise":
            raise ValueError(f"{lost}: fill them in, or set the option missing to 'auto'")
        if 2 * keep.sum() < wanted.sum():
            raise ValueError(
                f"{lost}, which is more than half: fill them in or leave those columns out"
            )
        warn(f"{lost} and were dropped")
    return keep, counts


def _finite_rows(outputs: Columns, wanted: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
    """Which of the `wanted` rows have no infinite output, and those outputs by column."""
    infinite = np.isinf(outputs.values)
    if counts := _count(outputs, infinite):
        warn(
            f"{infinite.any(0).sum()} of {wanted.sum()} rows have infinite outputs "
            f"({by_column(counts)}) and were dropped"
        )
    return wanted & ~infinite.any(0), counts


def _kept_gaps(
    inputs: Columns, others: list[Columns], missing: str, wanted: np.ndarray
) -> tuple[int, ...]:
    """The inputs in which "missing" is to be a value: all that have gaps, or none."""
    if inputs.finite or missing not in ("auto", "keep"):
        return ()
    rows = wanted & ~np.any([np.isnan(part.values).any(0) for part in others], 0)
    gaps = np.isnan(inputs.values) & rows
    if missing == "auto" and gaps.any(0).sum() < MOST_DROPPED * rows.sum():
        return ()
    return tuple(np.flatnonzero(gaps.any(1)).tolist())


def _with_levels(inputs: Columns) -> Columns:
    """Recode the categories to the levels that these rows hold, pooling the rarest labels."""
    values, known = inputs.values, dict(inputs.levels)
    for i in set(inputs.gaps) - set(known) - set(inputs.times):
        present = values[i, ~np.isnan(values[i])]
        if (present == present[:1]).all():  # it tells only whether the value is there
            known[i] = tuple(map(label, present[:1]))
            values[i] *= 0
    levels, pooled = {}, {}
    for i, labels in sorted(known.items()):
        given = np.nan_to_num(values[i], nan=len(labels)).astype(int)
        counts = np.bincount(given, minlength=len(labels) + 1)[:-1]
        seen = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        if len(seen) > max(FEW_LEVELS, MOST_LEVELS_A_ROW * len(given)):
            raise ValueError(
                f"X column {inputs.names[i]!r} has {len(seen)} categories in {len(given)} rows, "
                "too many to learn from: drop it or merge its categories"
            )
        room = MOST_LEVELS - (i in inputs.gaps)
        own, rare = map(np.sort, np.split(seen, [room - (len(seen) > room)]))
        extra = ["other"] * bool(len(rare)) + ["missing"] * (i in inputs.gaps)
        levels[i] = (*(labels[k] for k in own), *(_unlike(name, labels) for name in extra))
        if len(rare):
            pooled[i] = tuple(labels[k] for k in rare)
        codes = np.full(len(labels) + 1, len(levels[i]) - 1)
        codes[own], codes[rare] = np.arange(len(own)), len(own)
        values[i] = codes[given]
    return replace(inputs, levels=levels, pooled=pooled)


def _unlike(name: str, labels: tuple[str, ...]) -> str:
    """The name in as many brackets as keep it apart from the user's labels."""
    name = f"({name})"
    return _unlike(name, labels) if name in labels else name


def _with_classes(outputs: Columns) -> Columns:
    """Mark as yes-or-no the outputs that hold 0 and 1 and nothing else."""
    Y = outputs.values
    binary = np.flatnonzero(((Y == 0) | (Y == 1)).all(1) & (Y[:, :1] != Y).any(1)).tolist()
    return replace(outputs, levels={k: outputs.levels.get(k, ("0", "1")) for k in binary})


def by_column(counts: dict[str, int], most: int = 6) -> str:
    """The largest counts, in words."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    more = f", and more in {len(ranked) - most} other columns" * (len(ranked) > most)
    return ", ".join(f"{count} in {name}" for name, count in ranked[:most]) + more


def usable_rows(
    X: Any, y: Any, weights: Any, missing: str, infinite: str = "raise", clusters: Any = None
) -> Usable:
    """Read a fit's tables, and keep the rows of positive weight that it can use."""
    one_of("missing", missing, MISSING)
    one_of("infinite", infinite, INFINITE)
    parts = {"X": read_columns(X, "X"), "y": read_outputs(y)}
    if weights is not None:
        parts["weights"] = _read_weights(weights)
    if clusters is not None:
        parts["clusters"] = _read_clusters(clusters)
    _check_alignment(parts)
    inputs, outputs, *_ = parts.values()
    count = inputs.values.shape[1]
    w = parts["weights"].values[0] if weights is not None else np.ones(count)
    wanted = w != 0
    outputs.values[:, ~wanted] = 0
    if infinite == "raise":
        outputs.refuse_infinities("y", "set the option infinite to 'drop' to drop such rows")
    finite, failed = _finite_rows(outputs, wanted)
    for what, part in parts.items():
        part.values[:, ~finite] = 0
        part.refuse_infinities(what)

    others = list(parts.values())[1:]
    if gaps := _kept_gaps(inputs, others, missing, finite):
        inputs = replace(inputs, gaps=gaps)
    keep, lacking = complete_rows([inputs, *others], missing, finite)
    w = _normalised(w[keep])
    labels = next((p.index for p in parts.values() if p.index is not None), np.arange(count))
    if not keep.all():
        inputs, outputs = (
            replace(part, values=part.values[:, keep], index=labels[keep] if part.named else None)
            for part in (inputs, outputs)
        )
    if clusters is not None:
        clusters = np.unique(parts["clusters"].values[0, keep], return_inverse=True)[1]
    rows = Rows(
        used=len(w),
        effective=float(1 / (w @ w)),
        dropped=int(wanted.sum()) - len(w),
        missing=dict(Counter(lacking) + Counter(failed)),
        gaps=_count(inputs, np.isnan(inputs.values)) if gaps else {},
        infinite=int(wanted.sum() - finite.sum()),
    )
    return Usable(_with_levels(inputs), _with_classes(outputs), w, clusters, labels[keep], rows)


def _normalised(w: np.ndarray) -> np.ndarray:
    """Weights that sum to one, if they leave enough rows."""
    if len(w) < FEWEST_ROWS:
        raise ValueError(
            f"{len(w)} usable rows are too few: a fit needs at least {FEWEST_ROWS} samples"
        )
    w = w / w.max()
    w /= w.sum()
    if (effective := 1 / (w @ w)) < FEWEST_ROWS - 1e-6:
        raise ValueError(
            f"a few weights dominate, so the {len(w)} rows count as {effective:.1f}; "
            f"a fit needs {FEWEST_ROWS}: add rows where the weights are large, or cap the weights"
        )
    return w
