"""A folder that keeps a study's finished chunks, so that a killed run can resume."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from .._runtime.files import replacing

FORMAT = 1


class Chunk(NamedTuple):
    """Some finished fits. The last four fields have a row for each selected term."""

    fits: np.ndarray
    """Their numbers."""
    failed: np.ndarray
    fit: np.ndarray
    terms: np.ndarray
    S: np.ndarray
    structural: np.ndarray

    @staticmethod
    def join(chunks: list["Chunk"]) -> "Chunk":
        """Several chunks as one."""
        return Chunk(*map(np.concatenate, zip(*chunks)))


class Checkpoint:
    """Every host reads the folder, and the first one writes it."""

    def __init__(
        self, folder: str | os.PathLike, settings: dict[str, Any], probe: list[float]
    ) -> None:
        """`probe` stands for the sampler, and is compared up to rounding."""
        self.folder = Path(folder)
        record = self.folder / "settings.json"
        settings = json.loads(json.dumps({"format": FORMAT} | settings))
        if record.exists():
            saved = json.loads(record.read_text("utf-8"))
            changed = [name for name in settings if saved.get(name) != settings[name]]
            if not changed and not np.allclose(
                saved["probe"], probe, 1e-4, 1e-4 * np.abs(probe).mean(), True
            ):
                changed = ["problem"]
            if changed:
                raise ValueError(
                    f"checkpoint {self.folder} was made with other settings "
                    f"({', '.join(changed)}): restore them, or give another folder"
                )
        elif jax.process_index() == 0:
            if any(self.folder.glob("[!.]*")):
                raise ValueError(
                    f"checkpoint {self.folder} holds other files: give a new or empty folder"
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(record) as file:
                file.write(json.dumps(settings | {"probe": probe}, indent=1).encode())

    def read(self) -> list[Chunk]:
        """The chunks finished so far."""
        chunks = []
        for path in sorted(self.folder.glob("fits-*.npz")):
            try:
                with path.open("rb") as file, np.load(file) as arrays:
                    chunks.append(Chunk(**arrays))
            except (zipfile.BadZipFile, ValueError, EOFError) as error:
                raise ValueError(
                    f"{path} is damaged: delete it, and its fits will be redone"
                ) from error
        return chunks

    def write(self, chunk: Chunk) -> None:
        """Keep a finished chunk."""
        if jax.process_index() == 0:
            with replacing(self.folder / f"fits-{chunk.fits[0]:09}.npz") as file:
                np.savez(file, **chunk._asdict())
