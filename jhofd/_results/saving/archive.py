"""Arrays in a zip file, which are checked as they are read."""

import io
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Record = dict[str, Any]


@dataclass(frozen=True)
class Folder:
    """Some arrays in the archive."""

    archive: zipfile.ZipFile
    prefix: str = ""

    def __truediv__(self, name: str | int) -> "Folder":
        return replace(self, prefix=f"{self.prefix}{name}/")

    def holds(self, name: str) -> bool:
        return f"{self.prefix}{name}.npy" in self.archive.NameToInfo

    def write(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            self.write_bytes(f"{name}.npy", content.getvalue())

    def write_bytes(self, name: str, content: bytes) -> None:
        # A bare ZipInfo has a fixed date, so that one model always gives the same file.
        self.archive.writestr(zipfile.ZipInfo(self.prefix + name), content, zipfile.ZIP_DEFLATED)

    def read(self, name: str, kind: str, *shape: int | None) -> Any:
        """An array with that `dtype.kind` and shape, in which None stands for any length."""
        member = f"{self.prefix}{name}.npy"
        # Read to the end, where the checksum is tested, before any of it is trusted.
        array = np.load(io.BytesIO(self.archive.read(member)), allow_pickle=False)
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
        require(fits and array.dtype.kind == kind, f"{member} has the wrong type or shape")
        return array

    def read_positions(self, name: str, count: int, *shape: int | None) -> Any:
        """An array of positions among `count` things. JAX would clamp others without a word."""
        array = self.read(name, "i", *shape)
        require(((array >= 0) & (array < count)).all(), f"{self.prefix}{name} is out of range")
        return array


def require(holds: object, problem: str) -> None:
    """Refuse a file in which something does not hold."""
    if not holds:
        raise ValueError(problem)
