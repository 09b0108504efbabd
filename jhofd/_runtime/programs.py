"""Whole compiled programs: made in the background, kept on disk, and few at a time in memory."""

import contextlib
import pickle
import pkgutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jax
from jax.experimental import serialize_executable
from jax.stages import Compiled

from . import cache
from .devices import default_device, link_lapack, own_devices

T = TypeVar("T")

# A program holds megabytes, and hundreds of memory maps: a process that runs out of those crashes.
MOST_IN_MEMORY = 96
# JAX's settings that change what a function traces to.
SETTINGS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_random_seed_offset",
    "jax_numpy_dtype_promotion",
    "jax_numpy_rank_promotion",
)


class _Variant(NamedTuple):
    """A program for one set of static arguments, shapes and settings."""

    shapes: Any
    compiled: Future[Compiled | None]
    """None if it was found on disk and did not load."""


_config: Any = jax.config
_variants: OrderedDict[Hashable, _Variant] = OrderedDict()
_making = threading.RLock()


class Program(Generic[T]):
    """A jitted function whose first `static` arguments are static.

    It is kept between runs if it is one of jhofd's named functions and nothing of the user's is in
    its static arguments or its pytrees' structure. It must read nothing else that can change.
    A `vectorised` one is mostly elementwise maths, which repays a slower compilation on a CPU.
    """

    def __init__(
        self, function: Callable[..., T], static: int = 0, vectorised: bool = False
    ) -> None:
        self._function, self._static, self._vectorised = function, static, vectorised

    def __call__(self, *arguments: Any) -> T:
        arrays = arguments[self._static :]
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arrays))
        if traced or _config.jax_disable_jit:
            return self._function(*arguments)
        with own_devices():
            compiled = self._variant(arguments).compiled.result()
            compiled = compiled or self._variant(arguments, afresh=True).compiled.result()
            assert compiled
            return compiled(*arrays)

    def shapes(self, *arguments: Any) -> T:
        """The result's shapes and types. This foresees a call, and does not wait for it."""
        with own_devices():
            return self._variant(arguments).shapes

    def foresee(self, *arguments: Any) -> None:
        """Start compiling for arguments of these shapes. Much of XLA's work uses only one core."""
        self.shapes(*arguments)

    def _variant(self, arguments: tuple, afresh: bool = False) -> _Variant:
        device = default_device()
        leaves, structure = jax.tree.flatten(arguments[self._static :])
        forms = tuple(_form(leaf, device) for leaf in leaves)
        settings = tuple(getattr(_config, name) for name in SETTINGS)
        signature = arguments[: self._static], structure, forms, settings, device
        key = self, signature
        with _making:
            variant = _variants.get(key)
            if variant is None or afresh or _failed(variant.compiled):
                # Hosts compile together, so one must not find on disk what another lacks.
                name = self._name() if jax.process_count() == 1 else None
                path = cache.locate((name, self._vectorised, signature)) if name else None
                variant = None if afresh or path is None else _load(path, device)
                if variant is None:
                    arrays = jax.tree.unflatten(structure, [_abstract(*form) for form in forms])
                    variant = self._compile(arguments[: self._static], arrays, device, path)
                _variants[key] = variant
            _variants.move_to_end(key)
            while len(_variants) > MOST_IN_MEMORY:
                _variants.popitem(last=False)
        return variant

    def _name(self) -> str | None:
        """The name that finds this very function in jhofd, which a closure or a wrapper lacks."""
        with contextlib.suppress(AttributeError, ValueError):
            name = f"{self._function.__module__}:{self._function.__qualname__}"
            if name.startswith("jhofd.") and pkgutil.resolve_name(name) in (self, self._function):
                return name
        return None

    def _compile(self, static: tuple, arrays: tuple, device: Any, path: Path | None) -> _Variant:
        # JAX keeps what it compiles for as long as the function lives, so each gets its own.
        def function(*arrays: Any) -> T:
            return self._function(*static, *arrays)

        function.__name__ = getattr(self._function, "__name__", "program")
        traced = jax.jit(function).trace(*arrays)
        lowered, options = traced.lower(), _compiler_options(device.platform, self._vectorised)
        shapes = jax.tree.map(lambda a: _abstract(*_form(a, device)), traced.out_info)
        pool = ThreadPoolExecutor(1)
        compiled: Future = pool.submit(lowered.compile, options)
        if path:
            pool.submit(_keep, path, shapes, compiled)
        pool.shutdown(wait=False)
        return _Variant(shapes, compiled)


def _compiler_options(platform: str, vectorised: bool) -> dict[str, Any]:
    """Skip the compiler's work that lengthens a first call and does not shorten later ones."""
    if platform == "gpu":
        return {"xla_gpu_enable_triton_gemm": False}
    if platform != "cpu":
        return {}
    if vectorised:
        return {"xla_cpu_prefer_vector_width": 512}
    if jax.__version_info__ < (0, 11):
        return {"xla_cpu_use_fusion_emitters": False}
    return {"xla_backend_optimization_level": 1}


def _form(leaf: Any, device: Any) -> tuple:
    """An array's shape, type and weak typing, and where it lies unless that is on `device`."""
    if not hasattr(leaf, "dtype"):
        leaf = jax.typeof(leaf)
    sharding = leaf.sharding if isinstance(leaf, jax.Array) and leaf.committed else None
    if sharding and sharding.device_set == {device}:
        sharding = None
    dtype = jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True)
    return leaf.shape, dtype, getattr(leaf, "weak_type", False), sharding


def _abstract(shape: tuple, dtype: Any, weak: bool, sharding: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype, weak_type=weak, sharding=sharding)


def _failed(future: Future) -> bool:
    return future.done() and future.exception() is not None


def _keep(path: Path, shapes: Any, compiled: Future) -> None:
    """Write a program to disk. Its future swallows the error if JAX cannot serialise it."""
    program = compiled.result()
    devices = [device.id for device in program.runtime_executable().local_devices()]
    cache.write(path, pickle.dumps((shapes, devices, serialize_executable.serialize(program))))


def _load(path: Path, device: Any) -> _Variant | None:
    """Start loading a program from disk, if it is there."""
    if (content := cache.read(path)) is None:
        return None
    shapes, devices, (code, takes, gives) = pickle.loads(content)

    def load() -> Compiled | None:
        known = {other.id: other for other in device.client.devices()}
        with contextlib.suppress(Exception):  # whatever the cause, compiling is the remedy
            return serialize_executable.deserialize_and_load(
                code, takes, gives, device.client, [known[number] for number in devices]
            )
        return None

    pool = ThreadPoolExecutor(1)
    compiled = pool.submit(load)
    pool.shutdown(wait=False)
    if device.platform == "cpu":  # a loaded program crashes if it calls LAPACK unlinked
        link_lapack()
    return _Variant(shapes, compiled)
