"""From the files and columns on the command line to the library's arguments."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import jhofd

from .._data.columns import Encoding
from .._io.reading import read_table
from .columns import Selection, select, select_for_model
from .joining import join
from .names import hint, match, resolve


class Job(NamedTuple):
    """What `jhofd fit` is to do, with every column by its name."""

    data: Selection
    reference: Any
    """A data frame, a `Law` or None."""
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
    table = _read(options.file, options, options.sheet, options.header[0])
    if not (options.y_file or options.target):
        raise ValueError(f"name the output with --target; the last column is {table.columns[-1]!r}")
    targets, key = [] if options.y_file else resolve(table.columns, options.target), None
    law = jhofd.Law.read(options.law) if options.law else None
    if law is not None:
        table = _named_like(law.names, table, targets)
    columns = list(table.columns)  # positions count in FILE alone
    if options.y_file:
        y = _read(options.y_file, options, header=options.header[1])
        table, targets, key = join(table, _as_outputs(y), options.target, options.y_file.name)
    data = select(
        table,
        targets,
        inputs=resolve(columns, options.inputs) or (() if law is None else law.names),
        ignore=resolve(columns, options.ignore),
        categorical=resolve(columns, options.categorical),
        weights=resolve(columns, options.weights),
        clusters=resolve(columns, options.clusters),
        key=key,
    )
    if (options.above is not None or options.below is not None) and len(targets) > 1:
        raise ValueError(f"a threshold needs one target, not {len(targets)}")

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
        reference=_reference(options, data.X) if options.reference else law,
        pairs=list(map(pair, options.pair)) or None,
        exclude=list(map(pair, options.exclude)),
        groups=groups,
    )


def load_inputs(options: Namespace, encoding: Encoding) -> pd.DataFrame:
    """A model's inputs from a file: by name, or by position if it was fitted to a bare array."""
    path, names = options.file, encoding.names
    table = _read(path, options, options.sheet, options.header[0])
    if not encoding.named and not set(names) <= set(table.columns):
        if table.shape[1] != len(names):
            raise ValueError(
                f"{path.name} has {table.shape[1]} columns, but the model's inputs have no "
                f"names, so it needs exactly {len(names)}"
            )
        table = table.set_axis(names, axis=1)
    levels = {names[i]: encoding.codes(i) for i in encoding.levels}
    return _pick(path, table, list(names), levels)


def _pick(path: Path, table: pd.DataFrame, names: list[str], levels: dict) -> pd.DataFrame:
    try:
        return select_for_model(table, names, levels)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _read(
    path: Path, options: Namespace, sheet: str | None = None, header: int | None = None
) -> pd.DataFrame:
    return read_table(path, sheet, sep=options.sep, decimal=options.decimal, header=header)


def _is_nameless(table: pd.DataFrame) -> bool:
    return list(table.columns) == [f"x{k + 1}" for k in range(table.shape[1])]


def _as_outputs(table: pd.DataFrame) -> pd.DataFrame:
    if not _is_nameless(table):
        return table
    return table.rename(columns=lambda name: "y" + name[1:] * (table.shape[1] > 1))


def _named_like(names: tuple[str, ...], table: pd.DataFrame, targets: list[str]) -> pd.DataFrame:
    """The table with a law's spelling of its inputs, which without a header go by position."""
    others = [name for name in table.columns if name not in targets]
    found = [match(name, others) for name in names]
    if None in found and _is_nameless(table) and len(others) == len(names):
        return table.rename(columns=dict(zip(others, names)))
    if None in found:
        name = names[found.index(None)]
        raise ValueError(f"the law has an input {name!r} that FILE lacks; {hint(name, others)}")
    return table.rename(columns=dict(zip(found, names)))


def _reference(options: Namespace, X: pd.DataFrame) -> pd.DataFrame:
    levels = {name: list(X[name].cat.categories) for name in X.select_dtypes("category")}
    return _pick(options.reference, _read(options.reference, options), list(X.columns), levels)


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
