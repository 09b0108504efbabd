"""Users' tables as numbers: column kinds, category levels, and errors that name the cell."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .options import warn
from .threads import by_blocks

if TYPE_CHECKING:
    import pandas as pd

    from .kinds import Kind

UNSEEN = -1
"""The code of a label that the fit never saw."""


def label(value: object) -> str:
    """A category's level as text, so that 3, 3.0 and "3" are one level."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else str(value)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Columns:
    """A table with one row of `values` for each column; NaN marks a missing cell."""

    values: np.ndarray
    """(columns, rows) float64. A categorical column holds positions in its `levels`."""
    names: tuple[str, ...]
    levels: dict[int, tuple[str, ...]]
    index: pd.Index | None
    """The row labels of a pandas table."""
    named: bool
    times: dict[int, Kind] = field(default_factory=dict)
    gaps: tuple[int, ...] = ()
    pooled: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """These three are as in `Encoding`."""

    @cached_property
    def finite(self) -> bool:
        """Whether no cell is missing or infinite."""
        found = by_blocks(lambda at: np.isfinite(self.values[at]).all(1), *self.values.shape)
        return bool(found.all())

    def where(self, column: int, row: int) -> str:
        """Name a cell."""
        if self.index is None:
            return f"column {self.names[column]!r}, row {row}"
        return f"column {self.names[column]!r}, {self.index.name or 'row'} {self.index[row]}"

    def refuse_infinities(self, what: str, remedy: str = "set it to NaN") -> None:
        """Raise if a cell is infinite."""
        if not self.finite and (infinite := np.isinf(self.values)).any():
            raise ValueError(
                f"{what} has an infinite value in {self.where(*np.argwhere(infinite)[0])}: "
                f"correct it, or {remedy}"
            )


def as_table(table: Any, what: str) -> pd.DataFrame | np.ndarray:
    """A data frame, or a two-dimensional array."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(table):
        raise ValueError(f"{what} is a sparse matrix: pass {what}.toarray()")
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    records = isinstance(table, np.ndarray) and table.dtype.names
    if records or isinstance(table, dict) or hasattr(table, "iloc"):
        import pandas as pd

        unnamed = isinstance(table, pd.Series) and table.name is None
        return pd.DataFrame({what: table} if unnamed else table)
    if np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(float), np.nan)
    array = np.asarray(table)
    if array.ndim not in (1, 2):
        raise ValueError(f"{what} must be a table of rows and columns, not of shape {array.shape}")
    if array.dtype.kind in "US" and isinstance(table, list | tuple):
        array = np.asarray(table, object)  # keeps the numbers in rows that also hold text
    return array[:, None] if array.ndim == 1 else array


def column_names(table: pd.DataFrame | np.ndarray, what: str) -> tuple[str, ...]:
    """A data frame's names as text, or x0, x1, ... for an array."""
    if isinstance(table, np.ndarray):
        stem = {"X": "x"}.get(what, what)
        alone = table.shape[1] == 1 and what != "X"
        return (what,) if alone else tuple(f"{stem}{i}" for i in range(table.shape[1]))
    names = tuple(map(str, table.columns))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{what} has two columns named {twice!r}: rename one")
    return names


def read_columns(
    table: Any,
    what: str,
    kinds: Mapping[int, Kind] | None = None,
    names: tuple[str, ...] | None = None,
) -> Columns:
    """Read an array or a data frame. An array of numbers needs no pandas.

    Each column's kind is found from its cells, unless `kinds` lists all that are not numbers.
    """
    table = as_table(table, what)
    names, named = names or column_names(table, what), not isinstance(table, np.ndarray)
    index, dtypes = (table.index, set(table.dtypes)) if named else (None, {table.dtype})
    plain = "fiu" if kinds is None else "fiub"
    if not kinds and all(isinstance(t, np.dtype) and t.kind in plain for t in dtypes):
        given = np.asarray(table)
        values = by_blocks(lambda at: given[:, at].astype(float).T, *given.shape[::-1])
        return Columns(values, names, {}, index, named)

    import pandas as pd

    from .kinds import as_numbers, as_times, kind_of

    remedy = "correct it" + ", or give the column the dtype 'category'" * (kinds is None)
    found = Columns(np.empty(table.shape[::-1]), names, {}, index, named)
    for i, (_, column) in enumerate(pd.DataFrame(table).items()):
        column, place = column.infer_objects(), f"{what} column {names[i]!r}"
        if column.dtype == object and not all(map(pd.api.types.is_hashable, column)):
            raise ValueError(f"{place} has lists or the like as cells: give each item a column")
        kind = kind_of(column) if kinds is None else kinds.get(i, "number")
        if kind == "label":
            found.values[i], found.levels[i] = _codes(column)
        elif kind == "number":
            found.values[i] = as_numbers(column, place, remedy)
        else:
            found.values[i], found.times[i] = as_times(column, kind, place), kind
    return found


def read_outputs(y: Any) -> Columns:
    """Read y as numbers. Booleans and two labels become 0 and 1, with the labels as `levels`.

    The label that is later in the alphabet is 1, as "yes" is.
    """
    table = as_table(y, "y")
    if isinstance(table, np.ndarray) and table.dtype.kind in "fiub":
        booleans = range(table.shape[1] * (table.dtype.kind == "b"))
        found = read_columns(table, "y", {})
        return replace(found, levels=dict.fromkeys(booleans, ("False", "True")))

    import pandas as pd

    kinds = {k: _output_kind(c) for k, (_, c) in enumerate(pd.DataFrame(table).items())}
    found = read_columns(table, "y", {k: kind for k, kind in kinds.items() if kind != "number"})
    for k, labels in found.levels.items():
        if labels[0].casefold() > labels[1].casefold():
            found.values[k], found.levels[k] = 1 - found.values[k], labels[::-1]
    return found


def _output_kind(column: pd.Series) -> Kind:
    from .kinds import kind_of

    if column.dtype.kind in "fiuc":
        return "number"
    distinct = column.dropna().drop_duplicates().astype(object)
    kind = kind_of(distinct)
    return kind if kind == "duration" or (kind == "label" and len(distinct) == 2) else "number"


def _codes(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, distinct = column.factorize()
    levels, merged = np.unique(
        np.array([label(value) for value in distinct], str), return_inverse=True
    )
    return np.append(merged, np.nan)[codes], tuple(levels.tolist())


@dataclass(frozen=True)
class Encoding:
    """The fit's inputs from the user's: (x - centre) / scale, or a category's code."""

    names: tuple[str, ...]
    named: bool
    """Whether the names came from the user, so that data frames are matched by them."""
    centre: np.ndarray
    scale: np.ndarray
    levels: dict[int, tuple[str, ...]]
    """A name for each code of a category: its labels, then "(other)", then "(missing)"."""
    gaps: tuple[int, ...] = ()
    """The columns in which "missing" is a value: NaN among numbers, or a category's last level."""
    pooled: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """The rare labels that share a category's level "(other)"."""
    times: dict[int, Kind] = field(default_factory=dict)
    """The columns of kind "date", in days since 1970 in UTC, or "duration", in seconds."""

    def position(self, column: str | int) -> int:
        """The position of an input given by name or by position."""
        if column in self.names:
            return self.names.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < len(self.names):
            return int(column)
        from difflib import get_close_matches

        near = get_close_matches(str(column), self.names, 1)
        raise ValueError(
            f"there is no input {column!r}" + "".join(f": did you mean {n!r}?" for n in near)
        )

    def positions(self, columns: str | int | Iterable[str | int]) -> list[int]:
        """The positions of one input or several."""
        several = [columns] if isinstance(columns, str | int | np.integer) else columns
        return list(map(self.position, several))

    def require_digits(self, columns: np.ndarray, dtype: np.dtype) -> None:
        """Raise if `dtype` would round away an input's variation, before it can be centred."""
        rounding = np.finfo(dtype).eps * abs(self.centre / self.scale)
        for i in columns[rounding[columns] > 1e-3]:
            raise ValueError(
                f"input {self.names[i]!r} varies too little around {self.centre[i]:.3g} for "
                f"{dtype}: call inside `with jax.enable_x64(True)`, or centre it before the fit"
            )

    def only(self, columns: Sequence[int]) -> Encoding:
        """The encoding of some columns."""
        at = list(columns)

        def own(by_column: dict[int, Any]) -> dict[int, Any]:
            return {k: by_column[i] for k, i in enumerate(at) if i in by_column}

        return Encoding(
            names=tuple(self.names[i] for i in at),
            named=self.named,
            centre=self.centre[at],
            scale=self.scale[at],
            levels=own(self.levels),
            gaps=tuple(k for k, i in enumerate(at) if i in self.gaps),
            pooled=own(self.pooled),
            times=own(self.times),
        )

    def pick(self, table: Any, columns: Sequence[int]) -> pd.DataFrame | np.ndarray:
        """Some columns of a table that holds all the inputs, or only those."""
        if hasattr(table, "iloc") and table.ndim == len(columns) == 1 and table.name is None:
            table = table.rename(self.names[columns[0]])
        table = as_table(table, "X")
        if self.named and not isinstance(table, np.ndarray):
            return table
        if table.shape[1] == len(self.names):
            table = table.take(list(columns), axis=1)
        return table

    def codes(self, column: int) -> dict[str, int]:
        """The code of each label that the fit saw in a category, and of each level's name."""
        levels = self.levels[column]
        other = len(levels) - 1 - (column in self.gaps)
        own = {name: code for code, name in enumerate(levels)}
        return dict.fromkeys(self.pooled.get(column, ()), other) | own

    def read(
        self, table: Any, what: str, used: Iterable[int] | None = None, fill: bool = False
    ) -> Columns:
        """Read new rows, with the columns in this order and the categories coded as in the fit.

        A label that the fit never saw is coded `UNSEEN`. If the fit kept gaps, or with `fill`, a
        gap in a column that had none is unseen too, and a number's is read as its median. One
        warning covers all those in the `used` columns, which by default are all.
        """
        kinds: dict[int, Kind] = dict.fromkeys(self.levels, "label")
        found = read_columns(self._in_order(table, what), what, kinds | self.times, self.names)
        found.refuse_infinities(what)
        values, unseen = found.values, {}
        for i, labels in found.levels.items():
            known, given = self.codes(i), np.nan_to_num(values[i], nan=len(labels)).astype(int)
            gap = len(self.levels[i]) - 1 if i in self.gaps else np.nan
            values[i] = np.array([*(known.get(name, UNSEEN) for name in labels), gap])[given]
            if len(rows := np.flatnonzero(values[i] == UNSEEN)):
                unseen[i] = f"the label {labels[given[rows[0]]]!r} in {found.where(i, rows[0])}"
        if (fill or self.gaps) and not found.finite:
            for i in sorted(set(np.flatnonzero(np.isnan(values).any(1)).tolist()) - set(self.gaps)):
                rows = np.flatnonzero(np.isnan(values[i]))
                values[i, rows] = UNSEEN if i in self.levels else self.centre[i]
                unseen.setdefault(i, f"a missing value in {found.where(i, rows[0])}")
        if heeded := [unseen[i] for i in (unseen if used is None else used) if i in unseen]:
            more = f", and such values in {len(heeded)} columns in all" * (len(heeded) > 1)
            warn(
                f"{what} has {heeded[0]}{more}, which the fit never saw: "
                "each is taken as an average value of its input"
            )
        return replace(found, levels=self.levels, gaps=self.gaps, pooled=self.pooled)

    def _in_order(self, table: Any, what: str) -> pd.DataFrame | np.ndarray:
        table = as_table(table, what)
        if self.named and not isinstance(table, np.ndarray):
            table = table.rename(columns=str)
            if missing := [name for name in self.names if name not in table.columns]:
                raise ValueError(f"{what} lacks the input column {missing[0]!r}")
            table = table[list(self.names)]
            column_names(table, what)  # refuses a name that occurs twice
        elif table.shape[1] != len(self.names):
            raise ValueError(
                f"{what} has {table.shape[1]} columns, but the model has {len(self.names)} inputs: "
                f"pass a table of shape (rows, {len(self.names)})"
            )
        return table

    def standardise(self, values: Any, columns: np.ndarray) -> Any:
        """Centre and scale some rows of `values` (inputs, n)."""
        return (values[columns] - self.centre[columns, None]) / self.scale[columns, None]
