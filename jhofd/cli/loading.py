"""From the files and columns on the command line to the library's arguments."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .._data.columns import Encoding
from .._io.reading import read_table
from .columns import Selection, resolve, select, select_for_model


class Job(NamedTuple):
    """What `jhofd fit` is to do, with every column by its name."""

    data: Selection
    reference: pd.DataFrame | None
    pairs: list[list[str]] | None
    exclude: list[list[str]]
    groups: dict[str, list[str]]


def load_job(options: Namespace) -> Job:
    """Read the files and check the columns, so that no mistake waits for the end of a long fit."""
    if options.y_file and not options.y_file.exists():
        raise ValueError(
            f"there is no YFILE {str(options.y_file)!r}; to name several columns, join them "
            "with commas"
        )
    table = read_table(options.file, options.sheet)
    columns = list(table.columns)  # positions count in FILE alone
    if options.y_file:
        y = _outputs(options.y_file, options.target, table)
        table, targets = table.join(y), list(y.columns)
    elif not (targets := options.target):
        raise ValueError(f"name the output with --target; the last column is {columns[-1]!r}")
    data = select(
        table,
        targets,
        inputs=resolve(columns, options.inputs),
        ignore=resolve(columns, options.ignore),
        categorical=resolve(columns, options.categorical),
        weights=options.weights and ",".join(resolve(columns, options.weights)),
    )

    def inputs(text: str) -> list[str]:
        names = resolve(columns, text)
        for name in names:
            if name not in data.X:
                raise ValueError(f"{text!r} names the column {name!r}, which is not an input")
        return names

    def pair(text: str) -> list[str]:
        if len(names := inputs(text)) != 2:
            raise ValueError(f"{text!r} is not a pair: give two different inputs, as in a,b")
        return names

    groups = {name: inputs(members) for name, members in _split_groups(options.group).items()}
    for name, count in Counter(name for group in groups.values() for name in group).items():
        if count > 1:
            raise ValueError(f"input {name!r} is in {count} groups: keep it in one")
    return Job(
        data=data,
        reference=options.reference and _reference(options.reference, data.X),
        pairs=list(map(pair, options.pair)) or None,
        exclude=list(map(pair, options.exclude)),
        groups=groups,
    )


def load_inputs(path: Path, sheet: str | None, encoding: Encoding) -> pd.DataFrame:
    """A model's inputs from a file: by name, or by position if it was fitted to a bare array."""
    table, names = read_table(path, sheet), encoding.names
    if not encoding.named and not set(names) <= set(table.columns):
        if table.shape[1] != len(names):
            raise ValueError(
                f"{path.name} has {table.shape[1]} columns, but the model's inputs have no "
                f"names, so it needs exactly {len(names)}"
            )
        table = table.set_axis(names, axis=1)
    levels = {names[i]: known for i, known in encoding.levels.items()}
    return _pick(path, table, list(names), levels)


def _pick(path: Path, table: pd.DataFrame, names: list[str], levels: dict) -> pd.DataFrame:
    try:
        return select_for_model(table, names, levels)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _outputs(path: Path, targets: list[str], inputs: pd.DataFrame) -> pd.DataFrame:
    """The targets from a file of their own, matched to the inputs' rows by position."""
    table = read_table(path)
    if len(table) != len(inputs):
        raise ValueError(
            f"FILE has {len(inputs):,} rows but {path.name} has {len(table):,}: "
            "give one row of each for every run"
        )
    numbers = range(1, table.shape[1] + 1)
    if list(table.columns) == [f"x{k}" for k in numbers]:  # it has no header
        table = table.set_axis([f"y{k}" for k in numbers] if len(numbers) > 1 else ["y"], axis=1)
    names = resolve(table.columns, targets) or list(table.columns)
    for name in names:
        if name in inputs:
            raise ValueError(f"both files have a column {name!r}: rename one, or use --target")
    return _pick(path, table, names, {}).set_axis(inputs.index)


def _reference(path: Path, X: pd.DataFrame) -> pd.DataFrame:
    levels = {name: list(X[name].cat.categories) for name in X.select_dtypes("category")}
    return _pick(path, read_table(path), list(X.columns), levels)


def _split_groups(texts: list[str]) -> dict[str, str]:
    groups = {}
    for text in texts:
        name, _, members = (part.strip() for part in text.partition("="))
        if not name or not members:
            raise ValueError(f"{text!r} is not a group: give its name and inputs, as in NAME=a,b")
        if name in groups:
            raise ValueError(f"two groups are named {name!r}")
        groups[name] = members
    return groups
