"""Where results may be written, and their CSV form."""

import csv
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from .._results.summary import printable
from .._runtime.files import replacing
from .interrupts import clean_up_first


def check_paths(inputs: Iterable[Path | None], outputs: Mapping[str, Path | None]) -> None:
    """Refuse any output (by option) that cannot be written, or would replace a file in use."""
    taken = {_identity(path): f"the input {path}" for path in inputs if path}
    for option, path in outputs.items():
        if path is None:
            continue
        real, identity = Path(os.path.realpath(path)), _identity(path)
        if identity in taken:
            problem = f"it would replace {taken[identity]}"
        elif str(path) == "-" or (path.exists() and not path.is_file()):
            problem = "it is not a regular file"
        elif not real.parent.is_dir():
            problem = "its folder does not exist"
        elif not all(os.access(place, os.W_OK) for place in (real.parent, real) if place.exists()):
            problem = "permission denied"
        else:
            taken[identity] = f"the file of {option}"
            continue
        raise ValueError(f"cannot write {option} {path}: {problem}")


def _identity(path: Path) -> object:
    """The same for every path that leads to one file, through symbolic or hard links."""
    real = os.path.realpath(path)
    try:
        status = os.stat(real)
    except FileNotFoundError:
        return os.path.normcase(real)
    return status.st_dev, status.st_ino


def write_text(path: Path, text: str) -> None:
    """Write the whole text as UTF-8, or nothing."""
    with clean_up_first(), replacing(path) as file:
        file.write(text.encode())


def as_csv(table: pd.DataFrame) -> str:
    """The table, with labels that neither a terminal nor a spreadsheet will act on."""
    inert = table.rename(index=_inert, columns=_inert)
    for name in inert.select_dtypes(exclude=["number", "bool"]):
        inert[name] = inert[name].astype(object).map(_inert)
    return inert.to_csv(quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _inert(label: object) -> object:
    if not isinstance(label, str):
        return label
    text = printable(label)
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
