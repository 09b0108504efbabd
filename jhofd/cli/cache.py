"""Keep compiled programs between runs."""

import os
import warnings
from pathlib import Path

import jax
import platformdirs


def reuse_programs() -> None:
    """Turn on JAX's persistent cache, in a private folder unless the user has chosen one."""
    settings = jax.config.values
    if settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]:
        try:
            jax.config.update("jax_compilation_cache_dir", str(private_folder()))
        except OSError as error:
            warnings.warn(f"compiled programs are not kept: {error}", stacklevel=2)
    # A run also has many small programs, which JAX would not think worth keeping.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def private_folder() -> Path:
    """The user's cache folder. Whoever else could write to it could run code as the user."""
    folder = platformdirs.user_cache_path("jhofd", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if os.name == "posix":
        status = folder.stat()
        if status.st_uid != os.getuid() or status.st_mode & 0o022:
            raise PermissionError(f"other users can write to {folder}; delete it")
        folder.chmod(0o700)
    return folder
