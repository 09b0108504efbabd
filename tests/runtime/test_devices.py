"""Clusters, memory limits and thread pools, on mock devices and files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import jax
import numpy as np
import pytest

import jhofd
from jhofd._runtime import devices, programs


@dataclass(frozen=True)
class Device:
    id: int
    slice_index: int
    process_index: int
    platform: str = "gpu"
    device_kind: str = "mock"
    core_count: int = 1


def test_the_mesh_spans_several_slices(monkeypatch):
    cluster = [Device(k, k // 2, k // 2) for k in range(4)]
    monkeypatch.setattr(jax, "devices", lambda: cluster)
    assert devices.shared_mesh().devices.tolist() == cluster


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 5000}),
        ("0::/slurm/job/step", {"slurm/job/memory.max": 5000, "slurm/job/step/memory.max": "max"}),
        ("0::/a/b", {"a/memory.max": 9000, "a/b/memory.max": 5000, "c/memory.max": 1}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n1:name=systemd:/\n0::/",
            {
                "memory/memory.limit_in_bytes": 9223372036854771712,
                "memory/slurm/job/memory.limit_in_bytes": 5000,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
        # A container is shown its own group as the root, under the host's name for it.
        ("4:memory:/docker/1f:2", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_tightest_limit_of_a_control_group_holds(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(devices, "GROUPS", tmp_path)
    monkeypatch.setattr(devices, "OWN_GROUPS", tmp_path / "own")
    assert devices.host_memory.__wrapped__() == 5000


def test_a_full_device_is_a_memory_error(monkeypatch, rng):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory\nBuffer 1: ...")

    monkeypatch.setattr(programs.Program, "__call__", exhausted)
    monkeypatch.setattr(programs.Program, "shapes", exhausted)
    with pytest.raises(MemoryError, match=r"Out of memory\): use fewer"):
        jhofd.fit(rng.random((60, 3)), rng.random(60))


def test_overlapping_jobs_give_the_blas_threads_back():
    def threads():
        return {pool["num_threads"] for pool in pools.info()}

    def job():
        with devices.one_blas_thread():
            entered.set()
            leave.wait()

    entered, leave = Event(), Event()
    pools = devices._thread_pools().select(user_api="blas")
    before = threads()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(job)
        entered.wait()
        with devices.one_blas_thread():
            during = threads()
            leave.set()
            first.result()
    assert (during, threads()) == ({1}, before)


def test_only_a_long_job_shows_a_bar(monkeypatch, capsys):
    with devices.progress_bar("rounds", 8, True) as bar:
        bar.update(np.int64(2))
        assert not capsys.readouterr().err
        monkeypatch.setattr(devices, "SECONDS_BEFORE_PROGRESS", 0)
        bar.update()
        assert "3/8" in capsys.readouterr().err
