"""The folder that keeps compiled programs between runs: private, bounded, and never fatal."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import platform
import stat
import sys
import warnings
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import platformdirs
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .devices import cores
from .files import replacing

MOST_BYTES = 500_000_000
SUFFIX = ".program"
PROCESSOR = Path("/proc/cpuinfo")


def _source_digest() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).digest() if files else b""


# Read on import, since the files may be upgraded while this process runs the old code.
_SOURCE = _source_digest()


@functools.cache
def _machine() -> tuple:
    """What the machine code depends on. Unlike machines often share one home folder."""
    processor = [platform.node()]
    if PROCESSOR.exists():
        with PROCESSOR.open() as lines:
            processor = sorted({x for x in lines if x.startswith(("model", "flags", "Features"))})
    return (
        (sys.version, np.__version__, jax.__version__, jaxlib.__version__),
        (sys.platform, platform.machine(), processor, cores()),
        [os.environ.get(flags) for flags in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")],
    )


def _describe(value: Any) -> Any:
    """A value as plain data. Raises `TypeError` if it holds code that may change between runs."""
    match value:
        case None | bool() | int() | float() | str() | np.generic() | np.dtype() | PartitionSpec():
            return repr(value)
        case jax.Device():
            return value.id, value.device_kind, value.client.platform_version
        case Mesh():
            return repr(value), _describe(value.devices.tolist())
        case NamedSharding():
            return _describe((value.mesh, value.spec, value.memory_kind))
        case jax.tree_util.PyTreeDef():
            return _describe((value.node_data(), value.children()))
        case type() if value.__module__.partition(".")[0] in ("builtins", "jhofd"):
            return repr(value)
        case tuple() | list():
            return [_describe(part) for part in (type(value), *value)]
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = (getattr(value, field.name) for field in dataclasses.fields(value))
            return _describe((type(value), *fields))
    raise TypeError(type(value))


def _private_folder() -> Path | None:
    """The user's cache folder, unless it is switched off, cannot be made or is not private."""
    chosen, jax_own = os.environ.get("JHOFD_CACHE", ""), jax.config.values
    if chosen.lower() in ("off", "0", "false") or not jax_own["jax_enable_compilation_cache"]:
        return None
    # A cache that the user has chosen takes over.
    if jax_own["jax_compilation_cache_dir"]:
        return None
    folder = platformdirs.user_cache_path("jhofd", appauthor=False)
    if chosen:
        folder = Path(chosen, "jhofd").expanduser()
    try:
        folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        if os.name == "posix":
            status = folder.stat()
            # Whoever can write a program there can run code as the user.
            if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                warnings.warn(
                    f"compiled programs are not kept, because other users can write to {folder}: "
                    "delete it, or set JHOFD_CACHE to another folder or to off",
                    stacklevel=1,
                )
                return None
            folder.chmod(stat.S_IRWXU)
    except OSError:
        return None
    return folder


def locate(key: Any) -> Path | None:
    """The file for a key, or None if it would mean something else in another run."""
    try:
        description = ascii((_SOURCE, _machine(), _describe(key)))
    except TypeError:
        return None
    folder = _private_folder() if _SOURCE else None
    return folder and folder / (hashlib.sha256(description.encode()).hexdigest() + SUFFIX)


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def read(path: Path) -> bytes | None:
    """An entry's content, or None if it is absent, damaged or was written for another key."""
    try:
        with path.open("rb") as file:
            seal, content = file.read(hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return content if seal == _seal(path, content) else None


def write(path: Path, content: bytes) -> None:
    """Keep an entry if the disk allows, and drop those unused for longest past `MOST_BYTES`."""
    with contextlib.suppress(OSError):
        with replacing(path) as file:
            file.write(_seal(path, content) + content)
        entries = [(entry.stat(), entry) for entry in path.parent.iterdir()]
        total = 0
        for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
            if entry.suffix in (SUFFIX, ".partial"):
                total += status.st_size
                if total > MOST_BYTES:
                    entry.unlink(missing_ok=True)
