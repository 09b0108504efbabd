import os
import tempfile

import jax
import numpy as np
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")

# Parallel workers compile the same programs, so they share them for the length of one run.
if "JHOFD_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="jhofd-tests-")
    os.environ["JHOFD_TEST_CACHE"] = _cache.name
jax.config.update("jax_compilation_cache_dir", os.environ["JHOFD_TEST_CACHE"])
# The processes that tests start keep theirs there too, and never in the user's folder.
os.environ["JHOFD_CACHE"] = os.environ["JHOFD_TEST_CACHE"]


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
