"""A folder that keeps a study's finished chunks, so that a killed run can resume."""

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._runtime.files import replacing
from .running import Chunk, widened
from .trials import SCORES

# Raise this whenever a release changes what a study's fits give.
FORMAT = 2
# Settings that are the values of a function on a sample, and so are compared up to rounding.
PROBES, ROUNDING = ("problem", "basis"), 1e-4


class Checkpoint:
    """Every host reads the folder, and the first one writes it."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder)
        self._record = self.folder / "settings.json"

    def resume(
        self, cells: list[dict[str, Any]], bases: list[Any], agrees: Callable[[Chunk], bool]
    ) -> list[Chunk]:
        """The chunks finished so far. A folder that is refused is left as it was.

        Format 1 could not tell bases apart, so `agrees` must first reproduce some of its fits.
        """
        cells, saved = json.loads(json.dumps(cells)), self._saved()
        if saved is None:
            if any(path != self._record for path in self.folder.glob("[!.]*")):
                raise self._refusal("holds other files: give a new or empty folder")
        elif saved["format"] == FORMAT:
            self._compare(saved["cells"], cells)
            return self._read()
        elif saved["format"] == 1 and saved["method"] == "published":
            named = [cell | {"basis": repr(b).split(" at 0x")[0]} for cell, b in zip(cells, bases)]
            self._compare(_cells_of_format_1(saved), named)
        else:
            raise self._refusal(
                "was made by another release of jhofd, whose results differ: "
                "finish it with that release, or give another folder"
            )
        chunks = self._read() if saved else []
        if chunks and not agrees(Chunk.join(chunks)):
            raise self._refusal(
                "holds fits that this basis and release of jhofd do not reproduce: "
                "finish it as it was begun, or give another folder"
            )
        if jax.process_index() == 0:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._record) as file:
                file.write(json.dumps({"format": FORMAT, "cells": cells}).encode())
        return chunks

    def write(self, chunk: Chunk) -> None:
        """Keep a finished chunk."""
        if jax.process_index() == 0:
            with replacing(self.folder / f"fits-{chunk.fits[0]:09}.npz") as file:
                np.savez(file, **chunk._asdict())

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(f"checkpoint {self.folder} {reason}")

    def _saved(self) -> dict[str, Any] | None:
        if not self._record.exists():
            return None
        try:
            saved = json.loads(self._record.read_bytes())
            return saved | {"format": saved["format"]}
        except (ValueError, TypeError, KeyError) as error:
            raise self._refusal("has a damaged settings.json: give another folder") from error

    def _compare(self, saved: list[dict[str, Any]], cells: list[dict[str, Any]]) -> None:
        pairs = zip(saved, cells)
        changed = {n: 0 for old, new in pairs for n in new if not _same(n, old.get(n), new[n])}
        # Other samples give a basis other values.
        if changed.keys() & {"n", "p", "seed", "problem", "reference"}:
            changed.pop("basis", None)
        if changed.keys() & {"n", "p", "seed"}:
            changed.pop("problem", None)
        if changed or len(saved) != len(cells):
            raise self._refusal(
                f"was made with other settings ({', '.join(changed) or 'the grid'}): "
                "restore them, or give another folder"
            )

    def _read(self) -> list[Chunk]:
        chunks = []
        for path in sorted(self.folder.glob("fits-*.npz")):
            try:
                with path.open("rb") as file, np.load(file) as arrays:
                    # Format 1 has neither scores nor intervals.
                    blank = {
                        "scores": np.full((len(arrays["fits"]), len(SCORES)), np.nan),
                        "ends": np.full((len(arrays["fit"]), 2), np.nan),
                    }
                    chunks.append(Chunk(**blank | dict(arrays, terms=widened(arrays["terms"]))))
            except (zipfile.BadZipFile, ValueError, EOFError, KeyError) as error:
                raise ValueError(
                    f"{path} is damaged: delete it, and its fits will be redone"
                ) from error
        return chunks


def _same(name: str, old: Any, new: Any) -> bool:
    if name in PROBES and all(np.asarray(side).dtype == float for side in (old, new)):
        margin = ROUNDING * np.abs(np.nan_to_num(new)).mean()
        return len(old) == len(new) and np.allclose(old, new, ROUNDING, margin, equal_nan=True)
    return old == new


def _cells_of_format_1(saved: dict[str, Any]) -> list[dict[str, Any]]:
    """Its only grid was a sweep over shrinkage, and it had no bootstrap or reference."""
    rest = {"problem": saved.get("problem", saved["probe"]), "reference": 0, "bootstrap": 0}
    return [saved | rest | {"shrinkage": rates} for rates in saved["shrinkage"]]
