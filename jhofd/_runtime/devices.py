"""What the hardware allows: memory, the devices that share work, and running many chunks."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
SECONDS_BEFORE_PROGRESS = 10

_limiting_blas = threading.Lock()


def on_cpu() -> bool:
    """Whether JAX computes on the host."""
    return jax.default_backend() == "cpu"


def cores() -> int:
    """How many of the host's cores this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def default_device() -> Any:
    """The device on which this thread's work runs unless it is shared out."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def _group_limits() -> Iterator[int]:
    """The memory limits of this process's control groups and their ancestors, as under SLURM."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Version 2 has one hierarchy, listed with no controller. Version 1 has one for each.
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        group = PurePosixPath(name.lstrip("/"))
        for path in (GROUPS / controllers / level / file for level in (group, *group.parents)):
            if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdigit():
                yield int(limit)


@functools.cache
def host_memory() -> int:
    """Bytes of main memory that this process could use."""
    if hasattr(os, "sysconf"):
        return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_group_limits()])
    import psutil

    return psutil.virtual_memory().total


def device_memory() -> int:
    """Bytes of memory on one device."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def block_budget() -> int:
    """Array elements in one block of work: cache-sized on a CPU, enough to fill an accelerator."""
    return 1 << 22 if on_cpu() else min(1 << 28, device_memory() // 160)


def require_memory(job: str, remedy: str, *, device: float, host: float = 0) -> None:
    """Refuse a job whose estimated bytes do not fit."""
    needs: dict[str, tuple[float, Callable]] = {"main": (device + host, host_memory)}
    if not on_cpu():
        needs = {"main": (host, host_memory), "device": (device, device_memory)}
    for where, (needed, limit) in needs.items():
        if needed > 1e8 and needed > limit():
            raise MemoryError(
                f"{job} needs about {needed / 1e9:.1f} GB of {where} memory, "
                f"and there are {limit() / 1e9:.1f} GB: {remedy}"
            )


@functools.cache
def link_lapack() -> None:
    """Have JAX load and link its LAPACK, which it does only when it lowers a call to it."""
    factor = jax.jit(functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False))
    factor.trace(np.ones((1, 1), np.float32)).lower(lowering_platforms=("cpu",))


@functools.cache
def _thread_pools() -> ThreadpoolController:
    link_lapack()
    return ThreadpoolController()


@contextmanager
def own_devices() -> Iterator[None]:
    """Set aside a mesh of the user's, and give a device's lack of memory as a `MemoryError`."""
    try:
        # Under jit no mesh can be set, not even none.
        with nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None):
            yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise MemoryError(
            f"the device ran out of memory ({str(error).splitlines()[0]}): use fewer rows or "
            "inputs, stop other jobs on it, give JAX more of it with "
            "XLA_CLIENT_MEM_FRACTION=0.95, or run on the CPU with JAX_PLATFORMS=cpu"
        ) from error


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Wraps a whole job: idle BLAS threads spin on XLA's cores, slowing small fits severalfold.

    It holds `own_devices` too, since a device reports an error only when a result is read.
    """
    with own_devices(), ExitStack() as undo:
        # The limit is the whole process's: a second job would take one thread for the original.
        if _limiting_blas.acquire(blocking=False):
            undo.callback(_limiting_blas.release)
            undo.enter_context(_thread_pools().select(user_api="blas").limit(limits=1))
        yield


def shared_mesh() -> Mesh | None:
    """Every device of every host, or None if there is only one."""
    devices = jax.devices()
    # `jax.make_mesh` refuses devices of several slices, and each GPU host is a slice.
    return Mesh(np.array(devices), ("work",), (AxisType.Auto,)) if len(devices) > 1 else None


def place(tree: T, mesh: Mesh | None) -> T:
    """Put a copy of the arrays on each device of the mesh, or on the default device."""
    if mesh is None:
        return jax.device_put(tree)
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(
        lambda leaf: jax.make_array_from_callback(leaf.shape, everywhere, leaf.__getitem__),
        jax.device_get(tree),
    )


class Progress:
    """Counts work done, and shows a bar on stderr only if the job turns out to be long."""

    def __init__(self, what: str, total: int | None, shown: bool) -> None:
        self._what, self._total, self._shown = what, total, shown
        self._began, self._done = time.monotonic(), 0
        self._bar: Any = None

    def update(self, count: int = 1) -> None:
        """Count so much more."""
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._shown and time.monotonic() - self._began >= SECONDS_BEFORE_PROGRESS:
            from tqdm import tqdm

            form = "{l_bar}{bar}| {n}/{total} [{remaining} left]" if self._total else "{desc}: {n}"
            self._bar = tqdm(
                desc=self._what, total=self._total, initial=self._done, bar_format=form, leave=False
            )

    def close(self) -> None:
        """Clear the bar."""
        if self._bar is not None:
            self._bar.close()


def progress_bar(what: str, total: int | None, shown: bool) -> closing[Progress]:
    """A job's `Progress`, as a context. Only the first host shows it."""
    return closing(Progress(what, total, shown and jax.process_index() == 0))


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

    pool = ThreadPoolExecutor(min(8, cores()) if on_cpu() else 2)
    try:
        yield from pool.map(with_settings, chunks[alone:])
    finally:
        pool.shutdown(cancel_futures=True)
