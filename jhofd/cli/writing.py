"""Where results may be written, and their CSV and JSON forms."""

import csv
import json
import math
import os
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from .._results.model import Model
from .._results.outputs import Models
from .._results.summary import notes, printable
from .._runtime.files import replacing
from .interrupts import clean_up_first

Groups = Mapping[str, list[str]]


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
    return inert.to_csv(quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _inert(label: object) -> object:
    if not isinstance(label, str):
        return label
    text = printable(label)
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text


def as_json(result: Model | Models, groups: Groups, set_aside: Mapping[str, str]) -> str:
    """The result, in the same shape for one output as for several."""
    models = [result] if isinstance(result, Model) else result.models
    rows = models[0].rows
    content = {
        "jhofd": version("jhofd"),
        "inputs": result.names,
        "set_aside": set_aside,
        "rows": {key: getattr(rows, key) for key in ("used", "effective", "dropped", "reference")},
        "outputs": [_output(model, groups) for model in models],
    }
    if isinstance(result, Models):
        content["aggregate"] = _records(result.aggregate())
    return json.dumps(content, indent=1) + "\n"


def _output(model: Model, groups: Groups) -> dict[str, Any]:
    members = [[model.names[i] for i in term] for term in model.terms]
    return {
        "target": model.target,
        "r2": _finite(model.r2),
        "unexplained": model.unexplained,
        "indices": _records(model.indices().assign(inputs=members)),
        "importance": _records(model.importance()),
        "groups": _records(model.group_indices(groups)) if groups else [],
        "notes": notes(model),
    }


def _records(table: pd.DataFrame) -> list[dict]:
    rows = table.reset_index().to_dict("records")
    return [{key: _finite(value) for key, value in row.items()} for row in rows]


def _finite(value: object) -> object:
    """JSON has no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
