"""What every benchmark shares: clocks, peak memory, the device's name, and Markdown rows."""

import os
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# A first call is timed with its compilation, whatever earlier runs have kept.
os.environ["JHOFD_CACHE"] = "off"


def once(run: Callable[[], object]) -> float:
    """Seconds for one call, with the device's work finished."""
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def first_and_warm(run: Callable[[], object], repeats: int = 3) -> tuple[float, float]:
    """Seconds for the first call, which compiles, and the median of the later ones."""
    return once(run), statistics.median(once(run) for _ in range(repeats))


def peak_gigabytes() -> float:
    """The process's peak so far: device memory on an accelerator, else resident memory."""
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return (on_device or 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1e9


def accelerated() -> bool:
    """Whether the benchmarks should run at full size."""
    return jax.default_backend() != "cpu"


def product_rate() -> float:
    """Operations a second in a large float32 matrix product, at full precision."""
    size = 8192 if accelerated() else 2048
    a, b = jax.random.normal(jax.random.key(0), (2, size, size))
    multiply = jax.jit(lambda a, b: jnp.matmul(a, b, precision="highest"))
    return 2 * size**3 / first_and_warm(lambda: multiply(a, b), 7)[1]


def header(*columns: str) -> None:
    """Name the hardware, and start a Markdown table."""
    device = jax.devices()[0].device_kind
    print(f"\n{device}, {os.cpu_count()} cores, jax {jax.__version__}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    """Print one row of a Markdown table, with three significant digits."""
    shown = [
        f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells
    ]
    print("| " + " | ".join(shown) + " |", flush=True)


def table(frame: Any) -> None:
    """Print a data frame and its index as a Markdown table."""
    frame = frame.reset_index()
    header(*frame)
    for cells in frame.itertuples(index=False):
        row(*cells)


def index_error(found: dict, truth: dict) -> float:
    """The summed absolute error of indices by term."""
    return float(sum(abs(found.get(u, 0) - truth.get(u, 0)) for u in found.keys() | truth.keys()))
