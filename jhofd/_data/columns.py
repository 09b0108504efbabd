"""Users' tables as numbers: column kinds, category levels, and errors that name the cell."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .threads import by_blocks

MOST_LEVELS = 256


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

    @cached_property
    def finite(self) -> bool:
        """Whether no cell is missing or infinite."""
        found = by_blocks(lambda at: np.isfinite(self.values[at]).all(1), *self.values.shape)
        return bool(found.all())

    def where(self, column: int, row: int) -> str:
        """Name a cell."""
        return (
            f"column {self.names[column]!r}, row {row if self.index is None else self.index[row]}"
        )

    def refuse_infinities(self, what: str) -> None:
        """Raise if a cell is infinite."""
        if not self.finite and (infinite := np.isinf(self.values)).any():
            raise ValueError(
                f"{what} has an infinite value in {self.where(*np.argwhere(infinite)[0])}: "
                "correct it, or set it to NaN to drop the row"
            )


def as_table(table: Any, what: str) -> pd.DataFrame | np.ndarray:
    """A data frame, or a two-dimensional array."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(table):
        raise ValueError(f"{what} is a sparse matrix: pass {what}.toarray()")
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.Series) and table.name is None:
        return pd.DataFrame({what: table})
    if isinstance(table, pd.Series | pd.DataFrame | dict):
        return pd.DataFrame(table)
    if np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(float), np.nan)
    array = np.asarray(table)
    if array.ndim not in (1, 2):
        raise ValueError(f"{what} must be a table of rows and columns, not of shape {array.shape}")
    if array.dtype.kind in "US" and isinstance(table, list | tuple):
        array = np.asarray(table, object)  # keeps the numbers in rows that also hold text
    return array[:, None] if array.ndim == 1 else array


def read_columns(table: Any, what: str, categorical: Sequence[str] | None = None) -> Columns:
    """Read an array or a data frame.

    Text, boolean and categorical columns become categories, unless `categorical` names those.
    """
    table = as_table(table, what)
    named, stem = isinstance(table, pd.DataFrame), "y" if what == "y" else "x"
    if isinstance(table, pd.DataFrame):
        names, index = tuple(map(str, table.columns)), table.index
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"{what} has two columns named {twice!r}: rename one")
        plain = all(isinstance(t, np.dtype) and t.kind in "fiu" for t in set(table.dtypes))
    else:
        names, index = tuple(f"{stem}{i}" for i in range(table.shape[1])), None
        plain = table.dtype.kind in "fiu"
    if plain and not categorical:
        given = np.asarray(table)
        values = by_blocks(lambda at: given[:, at].astype(float).T, *given.shape[::-1])
        return Columns(values, names, {}, index, named)

    values, levels = np.empty(table.shape[::-1]), {}
    for i, (_, column) in enumerate(pd.DataFrame(table).items()):
        column, place = column.infer_objects(), f"{what} column {names[i]!r}"
        if _is_categorical(column) if categorical is None else names[i] in categorical:
            values[i], levels[i] = _codes(column)
        else:
            values[i] = _numbers(column, place)
    return Columns(values, names, levels, index, named)


def _is_categorical(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
        return True
    if column.dtype.kind in "fiucmM":
        return False
    distinct = pd.Series(column.dropna().astype(str).unique())
    numeric = pd.to_numeric(distinct, errors="coerce").notna()
    # Numbers held as text, or with a stray word among them, are not a category with many levels.
    return not (numeric.all() or numeric.sum() > max(5, (~numeric).sum()))


def _numbers(column: pd.Series, place: str) -> np.ndarray:
    if column.dtype.kind in "cmM":
        raise ValueError(
            f"{place} holds {column.dtype} values: convert it to real numbers or drop it"
        )
    numbers = pd.to_numeric(
        column.astype(object) if column.dtype.kind == "O" else column, errors="coerce"
    )
    stray = column[numbers.isna().to_numpy() & column.notna().to_numpy()]
    if len(stray):
        raise ValueError(
            f"{place} must be numeric, but row {stray.index[0]} holds {stray.iloc[0]!r}: "
            "correct it, or give an input the dtype 'category'"
        )
    return numbers.to_numpy(float, na_value=np.nan)


def _codes(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, distinct = pd.factorize(column)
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

    def only(self, columns: Sequence[int]) -> "Encoding":
        """The encoding of some columns."""
        at = list(columns)
        levels = {k: self.levels[i] for k, i in enumerate(at) if i in self.levels}
        return Encoding(
            tuple(self.names[i] for i in at), self.named, self.centre[at], self.scale[at], levels
        )

    def pick(self, table: Any, columns: Sequence[int]) -> pd.DataFrame | np.ndarray:
        """Some columns of a table that holds all the inputs, or only those."""
        if isinstance(table, pd.Series) and table.name is None and len(columns) == 1:
            table = table.rename(self.names[columns[0]])
        table = as_table(table, "X")
        if isinstance(table, pd.DataFrame) and self.named:
            return table
        if table.shape[1] == len(self.names):
            table = table.take(list(columns), axis=1)
        return table

    def read(self, table: Any, what: str) -> Columns:
        """Read new rows, with the columns in this order and the categories coded as in the fit."""
        table = as_table(table, what)
        if self.named and isinstance(table, pd.DataFrame):
            table = table.rename(columns=str)
            if missing := [name for name in self.names if name not in table.columns]:
                raise ValueError(f"{what} lacks the input column {missing[0]!r}")
            table = table[list(self.names)]
        elif table.shape[1] != len(self.names):
            raise ValueError(
                f"{what} has {table.shape[1]} columns, but the model has {len(self.names)} inputs: "
                f"pass a table of shape (rows, {len(self.names)})"
            )
        else:
            table = pd.DataFrame(table, copy=False).set_axis(self.names, axis=1)
        found = read_columns(table, what, [self.names[i] for i in self.levels])
        found.refuse_infinities(what)
        for i, known in self.levels.items():
            present = np.flatnonzero(~np.isnan(found.values[i]))
            codes = found.values[i, present].astype(int)
            recoded = pd.Index(known).get_indexer(found.levels[i])[codes]
            if (recoded < 0).any():
                k = recoded.argmin()
                raise ValueError(
                    f"{what} has the category {found.levels[i][codes[k]]!r} in "
                    f"{found.where(i, present[k])}, which the fit never saw; "
                    f"it knows {', '.join(known[:8])}{', ...' * (len(known) > 8)}"
                )
            found.values[i, present] = recoded
        return found

    def standardise(self, values: Any, columns: np.ndarray) -> Any:
        """Centre and scale some rows of `values` (inputs, n)."""
        return (values[columns] - self.centre[columns, None]) / self.scale[columns, None]
