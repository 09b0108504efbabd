"""Programs are kept on disk and in memory, and never taken for one another."""

import gc
import os
import subprocess
import sys
import weakref
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from jhofd import Polynomial
from jhofd._runtime import cache, programs
from jhofd._runtime.programs import Program
from jhofd.core.arrays import divide

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
X = np.array([1.0, 2.0, 4.0], np.float32)
SCRIPT = """
import jax, jhofd._runtime.devices, numpy as np
jhofd._runtime.devices.link_lapack()
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: events.append(event))
X = np.random.default_rng(0).random((60, 3))
model = jhofd.fit(X, X[:, 0] + X[:, 1] ** 2)
print(model.predict(X).tolist())
print(sum("/compile/" in event for event in events))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, with JAX's own switched off."""
    monkeypatch.setenv("JHOFD_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "_variants", OrderedDict())
    monkeypatch.setattr(programs, "_events", set())
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()
    yield tmp_path / "jhofd"
    jax.config.update("jax_compilation_cache_dir", before)
    compilation_cache.reset_cache()


@pytest.fixture
def run(folder, monkeypatch):
    """Call a program as a new process would: its result, and whether it was compiled."""
    compiled, compile = [], Program._compile
    monkeypatch.setattr(Program, "_compile", lambda *a: compiled.append(1) or compile(*a))

    def run(function, static, *arguments):
        compiled.clear()
        with programs.ThreadPoolExecutor(1) as pool:
            monkeypatch.setattr(programs, "_workers", pool)
            result = np.asarray(Program(function, static)(*arguments)).tolist()
        return result, bool(compiled)

    return run


@pytest.mark.slow
def test_a_later_process_neither_traces_nor_compiles(tmp_path):
    env = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    command = partial(subprocess.run, capture_output=True, text=True, check=True)
    first, later = (
        command([sys.executable, "-c", SCRIPT], env=env | {"JHOFD_CACHE": str(tmp_path)})
        for _ in range(2)
    )
    assert later.stdout.splitlines() == [first.stdout.splitlines()[0], "0"]
    assert int(first.stdout.splitlines()[1]) > 0
    assert not later.stderr


def test_whatever_changes_a_program_changes_its_entry(run, monkeypatch):
    assert run(divide, 1, 4.0, X) == ([4, 2, 1], True)
    assert run(divide, 1, 4.0, X) == ([4, 2, 1], False)
    assert run(divide, 1, 8.0, X) == ([8, 4, 2], True)
    assert run(divide, 1, 4.0, X[:2]) == ([4, 2], True)
    with jax.enable_x64(True):
        assert run(divide, 1, 4.0, X)[1]
    monkeypatch.setattr(cache, "_SOURCE", b"edited")
    assert run(divide, 1, 4.0, X)[1]
    monkeypatch.setattr(cache, "_machine", lambda: "another processor")
    assert run(divide, 1, 4.0, X)[1]


def test_nothing_of_the_users_is_kept(run, folder):
    @dataclass(frozen=True)
    class Own(Polynomial):
        pass

    assert cache.locate(Polynomial(3)) not in (None, cache.locate(Polynomial(4)))
    for key in (Own(3), lambda x: x, (1, [test_nothing_of_the_users_is_kept])):
        assert cache.locate(key) is None
    for scale in (4.0, 8.0):
        assert run(partial(divide, scale), 0, X) == ((scale / X).tolist(), True)
    assert run(jax.vmap(divide), 0, X, X)[1]
    assert not any(folder.iterdir())


@pytest.mark.parametrize("fault", ["empty", "cut", "flipped", "swapped", "unloadable"])
def test_a_bad_entry_is_replaced(run, folder, fault):
    run(divide, 1, 8.0, X)
    (other,) = folder.iterdir()
    run(divide, 1, 4.0, X)
    (entry,) = set(folder.iterdir()) - {other}
    good = entry.read_bytes()
    if fault == "unloadable":
        shapes, devices, (_, *trees) = programs.pickle.loads(cache.read(entry))
        cache.write(entry, programs.pickle.dumps((shapes, devices, (b"?", *trees))))
    else:
        bad = {"empty": b"", "cut": good[:-9], "flipped": good[::-1], "swapped": other.read_bytes()}
        entry.write_bytes(bad[fault])
    assert run(divide, 1, 4.0, X) == ([4, 2, 1], True)
    assert run(divide, 1, 4.0, X) == ([4, 2, 1], False)


def test_the_folder_drops_only_its_own_entries_unused_for_longest(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    a, b, c = map(cache.locate, "abc")
    (notes := folder / "notes.txt").write_bytes(bytes(9000))
    for age, path in enumerate((a, b)):
        cache.write(path, bytes(1000))
        os.utime(path, (age, age))
    assert cache.read(a) == bytes(1000)
    cache.write(c, bytes(1000))
    assert set(folder.iterdir()) == {a, c, notes}


def test_it_can_be_switched_off_or_unwritable(run, folder, monkeypatch):
    (file := folder.parent / "file").touch()
    for value in ("off", str(file)):
        monkeypatch.setenv("JHOFD_CACHE", value)
        assert [run(divide, 1, 4.0, X) for _ in range(2)] == [([4, 2, 1], True)] * 2


def test_jaxs_own_cache_takes_over(folder):
    jax.config.update("jax_compilation_cache_dir", str(folder.parent))
    assert cache.locate(1) is None


@posix_only
def test_the_folder_is_private_or_unused(run, folder):
    run(divide, 1, 4.0, X)
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users"):
        assert run(divide, 1, 4.0, X) == ([4, 2, 1], True)


def test_old_programs_leave_memory(folder, monkeypatch):
    monkeypatch.setattr(programs, "MOST_IN_MEMORY", 2)
    program = Program(lambda x: 2 * x)
    program(X)
    (first,) = (weakref.ref(v.compiled.result()._executable) for v in programs._variants.values())
    assert [program(X[:size]).shape for size in (1, 2)] == [(1,), (2,)]
    gc.collect()
    assert first() is None


def test_shapes_can_stand_for_arrays_and_programs_nest(folder):
    traces = []
    double = Program(lambda x: traces.append(x) or 2 * x)
    double.foresee(Program(jnp.sin).shapes(X))
    assert double(jnp.asarray(X)).tolist() == double(X.astype(float)).tolist() == [2, 4, 8]
    assert len(traces) == 1
    assert jax.jit(double)(X).tolist() == [2, 4, 8]


def test_a_program_from_jaxs_cache_is_never_kept(run, folder):
    """JAX goes on reading its cache after the setting is withdrawn."""
    jax.monitoring.record_event(programs.JAX_CACHE_HIT)
    assert run(divide, 1, 4.0, X) == ([4, 2, 1], True)
    assert not any(folder.iterdir())
