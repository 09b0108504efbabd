import os
import tempfile
from collections import OrderedDict

import jax
import numpy as np
import pytest

from jhofd._runtime import programs

jax.config.update("jax_numpy_rank_promotion", "raise")

# Parallel workers and the processes that tests start compile the same programs, so they share them
# for the length of one run, and never use the user's folder.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="jhofd-tests-", ignore_cleanup_errors=True)
    os.environ["JHOFD_CACHE"] = _cache.name
# To keep them between runs, name a folder. That takes JAX's cache, which outlasts an edit.
if _kept := os.environ.get("JHOFD_TEST_CACHE"):
    jax.config.update("jax_compilation_cache_dir", _kept)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    os.environ["JHOFD_CACHE"] = _kept


@pytest.fixture(scope="module")
def unoptimised():
    """For a module whose programs run only briefly: they compile twice as fast, and run slower."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def new_programs(monkeypatch):
    """A list that grows whenever JAX lowers a program or jhofd loads one, from an empty memory."""
    found, load = [], programs._load

    def listen(event, _, **details):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            found.append(details)

    monkeypatch.setattr(programs, "_variants", OrderedDict())
    monkeypatch.setattr(programs, "_load", lambda *given: found.append(given) or load(*given))
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)
