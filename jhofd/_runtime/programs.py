"""Whole compiled programs: made in the background, kept on disk, and few at a time in memory."""

import contextlib
import functools
import operator
import pickle
import pkgutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jax
from jax.core import Tracer
from jax.experimental import serialize_executable
from jax.stages import Compiled

from . import cache
from .devices import cores, default_device, link_lapack, own_devices

T = TypeVar("T")

# A program holds megabytes, and hundreds of memory maps: a process that runs out of those crashes.
MOST_IN_MEMORY = 96
# JAX's settings that change what a function traces to.
_settings = operator.attrgetter(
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
_workers = ThreadPoolExecutor(cores())
# JAX goes on reading its own cache after the setting is withdrawn, and only this event shows it.
JAX_CACHE_HIT = "/jax/compilation_cache/cache_hits"
_events: set[str] = set()
jax.monitoring.register_event_listener(lambda event, **_: _events.add(event))


class Program(Generic[T]):
    """A jitted function whose first `static` arguments are static.

    It is kept between runs if it is one of jhofd's named functions and nothing of the user's is in
    its static arguments or its pytrees' structure. It must read nothing else that can change.
    On a CPU, a `vectorised` one is mostly elementwise maths, which repays a slower compilation,
    and `effort` is LLVM's level of optimisation.
    """

    def __init__(
        self,
        function: Callable[..., T],
        static: int = 0,
        *,
        vectorised: bool = False,
        effort: int = 2,
    ) -> None:
        self._function, self._static = function, static
        self._vectorised, self._effort = vectorised, effort

    def __call__(self, *arguments: Any) -> T:
        arrays = arguments[self._static :]
        leaves, _ = flat = jax.tree.flatten(arrays)
        if _config.jax_disable_jit or any(isinstance(leaf, Tracer) for leaf in leaves):
            return self._function(*arguments)
        variant = functools.partial(self._variant, arguments[: self._static], *flat, alone=True)
        with own_devices():
            compiled = variant().compiled.result() or variant(afresh=True).compiled.result()
            assert compiled
            return compiled(*arrays)

    def shapes(self, *arguments: Any) -> T:
        """The result's shapes and types. This foresees a call, and does not wait for it."""
        with own_devices():
            flat = jax.tree.flatten(arguments[self._static :])
            return self._variant(arguments[: self._static], *flat, alone=False).shapes

    def foresee(self, *arguments: Any) -> None:
        """Start compiling for arguments of these shapes. Much of XLA's work uses only one core."""
        self.shapes(*arguments)

    def _variant(
        self, static: tuple, leaves: list, structure: Any, alone: bool, afresh: bool = False
    ) -> _Variant:
        device = default_device()
        forms = tuple(_form(leaf, device) for leaf in leaves)
        signature = static, structure, forms, _settings(_config), device
        key = self, signature
        with _making:
            variant = _variants.get(key)
            if variant is None or afresh or _failed(variant.compiled):
                # Hosts compile together, so one must not find on disk what another lacks.
                name = self._name() if jax.process_count() == 1 else None
                path = name and cache.locate((name, self._vectorised, self._effort, signature))
                variant = None if afresh or not path else _load(path, device)
                if variant is None:
                    arrays = jax.tree.unflatten(structure, [_abstract(*form) for form in forms])
                    variant = self._compile(static, arrays, device, alone, path or None)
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

    def _compile(
        self, static: tuple, arrays: tuple, device: Any, alone: bool, path: Path | None
    ) -> _Variant:
        # JAX keeps what it compiles for as long as the function lives, so each gets its own.
        def function(*arrays: Any) -> T:
            return self._function(*static, *arrays)

        function.__name__ = getattr(self._function, "__name__", "program")
        traced = jax.jit(function).trace(*arrays)
        shapes = jax.tree.map(lambda a: _abstract(*_form(a, device)), traced.out_info)
        compiled: Future = _workers.submit(traced.lower().compile, self._options(device, alone))
        if path:
            compiled.add_done_callback(functools.partial(_keep, path, shapes))
        return _Variant(shapes, compiled)

    def _options(self, device: Any, alone: bool) -> dict[str, Any]:
        """Skip the compiler's work that lengthens a first call and does not shorten later ones."""
        if device.platform != "cpu":
            return {"xla_gpu_enable_triton_gemm": False} if device.platform == "gpu" else {}
        # Splitting a program among cores adds work, and foreseen programs fill them anyway.
        options = {"xla_cpu_parallel_codegen_split_count": cores() if alone else -(-cores() // 2)}
        effort = self._effort
        if self._vectorised:
            options["xla_cpu_prefer_vector_width"] = 512
        elif jax.__version_info__ < (0, 11):
            options["xla_cpu_use_fusion_emitters"] = False
        else:
            effort = min(effort, 1)
        return options | ({"xla_backend_optimization_level": effort} if effort < 2 else {})


def _form(leaf: Any, device: Any) -> tuple:
    """An array's shape, type and weak typing, and where it lies unless that is on `device`."""
    if not hasattr(leaf, "dtype"):
        leaf = jax.typeof(leaf)
    sharding = leaf.sharding if getattr(leaf, "committed", False) else None
    if sharding and sharding.device_set == {device}:
        sharding = None
    dtype = jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True)
    return leaf.shape, dtype, getattr(leaf, "weak_type", False), sharding


def _abstract(shape: tuple, dtype: Any, weak: bool, sharding: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype, weak_type=weak, sharding=sharding)


def _failed(future: Future) -> bool:
    return future.done() and future.exception() is not None


def _keep(path: Path, shapes: Any, compiled: Future) -> None:
    """Write a program to disk, if it compiled and JAX can serialise it."""
    if JAX_CACHE_HIT in _events:  # a CPU program from there would be written without its code
        return
    with contextlib.suppress(Exception):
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

    compiled = _workers.submit(load)
    if device.platform == "cpu":  # a loaded program crashes if it calls LAPACK unlinked
        link_lapack()
    return _Variant(shapes, compiled)
