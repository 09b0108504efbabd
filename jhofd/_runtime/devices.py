"""What the hardware allows: memory, the devices that share work, and running many chunks."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")
U = TypeVar("U")

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
SECONDS_BEFORE_PROGRESS = 10


def on_cpu() -> bool:
    """Whether JAX computes on the host."""
    return jax.default_backend() == "cpu"


def host_memory() -> int:
    """Bytes of main memory that this process could use."""
    import psutil

    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 1 << 62)


def device_memory() -> int:
    """Bytes of memory on one device."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def block_budget() -> int:
    """Array elements in one block of work: cache-sized on a CPU, enough to fill an accelerator."""
    return 1 << 22 if on_cpu() else min(1 << 28, device_memory() // 160)


def require_memory(job: str, remedy: str, *, device: float, host: float = 0) -> None:
    """Refuse a job whose estimated bytes do not fit."""
    needs = {"main": (device + host, host_memory)}
    if not on_cpu():
        needs = {"main": (host, host_memory), "device": (device, device_memory)}
    for where, (needed, limit) in needs.items():
        if needed > 1e8 and needed > limit():
            raise MemoryError(
                f"{job} needs about {needed / 1e9:.1f} GB of {where} memory, "
                f"and there are {limit() / 1e9:.1f} GB: {remedy}"
            )


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (JAX calls this copy of LAPACK, so it must be loaded first)

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin on the cores that XLA needs, which slows small fits severalfold."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def shared_mesh() -> Mesh | None:
    """Every device of every host, or None if there is only one."""
    count = jax.device_count()
    return jax.make_mesh((count,), ("work",), (AxisType.Auto,)) if count > 1 else None


def place(tree: T, mesh: Mesh | None) -> T:
    """Put a copy of the arrays on each device of the mesh, or on the default device."""
    if mesh is None:
        return jax.device_put(tree)
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(
        lambda leaf: jax.make_array_from_callback(leaf.shape, everywhere, leaf.__getitem__),
        jax.device_get(tree),
    )


def progress_bar(what: str, total: int | None, shown: bool) -> tqdm:
    """A bar on stderr that appears only if the job turns out to be long."""
    return tqdm(
        desc=what,
        total=total,
        bar_format="{l_bar}{bar}| {n}/{total} [{elapsed}<{remaining}]"
        if total
        else "{desc}: {n} [{elapsed}]",
        delay=SECONDS_BEFORE_PROGRESS,
        leave=False,
        disable=not shown or jax.process_index() > 0,
    )


def chunk_sizes(
    count: int, elements: int, budget: int, mesh: Mesh | None, loops: bool
) -> tuple[int, int]:
    """How many jobs of so many elements to vmap on a device, and how many go into one call.

    Jobs whose `loops` end at different times gain nothing from waiting for each other on a CPU.
    """
    devices = mesh.size if mesh else 1
    most = (1 if loops else 16) if on_cpu() else 2048
    most = min(most, max(1, 8 * budget // elements), 2 * -(-count // devices) - 1)
    at_once = 1 << (most.bit_length() - 1)
    in_turn = max(1, min(8 // at_once, count // (4 * devices))) if on_cpu() else 1
    return at_once, at_once * in_turn * devices


def run_chunks(function: Callable[[T], U], chunks: Sequence[T]) -> Iterator[U]:
    """Map over chunks in order. One small program cannot fill a CPU, so threads share them out."""
    # The first runs alone, so that it compiles once. Devices that share work must keep in step.
    alone = len(chunks) if jax.device_count() > 1 else 1
    yield from map(function, chunks[:alone])
    x64, device = jax.enable_x64.value, jax.default_device.value

    def with_settings(chunk: T) -> U:
        with jax.enable_x64(x64), jax.default_device(device):
            return function(chunk)

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1) if on_cpu() else 2)
    try:
        yield from pool.map(with_settings, chunks[alone:])
    finally:
        pool.shutdown(cancel_futures=True)
