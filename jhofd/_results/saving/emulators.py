"""The records and arrays of an emulator, and of a declared law."""

from typing import Any

import numpy as np

from ..._runtime.integrals.copula import GRID, Copula
from ...core.surrogates.chaos import DEGREE, Chaos
from ...core.surrogates.kernel import Axes, Factors, Kernel
from ...core.surrogates.transforms import Logit, Power, Transform
from ..emulation.emulator import Emulator, Member, Noise
from ..emulation.members import Linear, Spline
from .archive import Folder, Record, require
from .splines import Bases, read_surrogate, write_surrogate

AXES = {"slope": "f", "offset": "f", "logged": "b", "centre": "f", "spread": "f"}
FACTORS = {"weight": "f", "smoothness": "f", "bend": "f", "length": "f", "categorical": "b"}
NOISE = ("sd", "origin", "unit", "power")
POWER = ("origin", "unit", "power")


def _fields(source: Any, names: Any) -> Record:
    return {name: getattr(source, name) for name in names}


def _write_part(folder: Folder, part: Linear | Spline, bases: Bases) -> Record:
    if isinstance(part, Spline):
        write_surrogate(folder, part.surrogate, bases)
        folder.write(intercept=np.asarray(part.intercept, float))
        return {"kind": "splines", "terms": part.surrogate.terms, "scale": part.surrogate.scale}
    own = part.functions
    folder.write(columns=part.columns, intercept=part.intercept, coefficients=part.coefficients)
    if isinstance(own, Kernel):
        folder.write(
            centres=own.centres, **_fields(own.axes, AXES), **_fields(own.factors, FACTORS)
        )
        return {"kind": "kernel"}
    folder.write(**_fields(own, ("mean", "recurrence", "ends", "inputs", "degrees")))
    return {"kind": "polynomials"}


def _read_part(folder: Folder, record: Record, bases: Bases, drawn: bool) -> Linear | Spline:
    if record["kind"] == "splines":
        intercept = folder.read("intercept", "f", *[None] * drawn)
        surrogate = read_surrogate(folder, record, float(record["scale"]), bases, *intercept.shape)
        return Spline(surrogate, intercept if drawn else float(intercept))
    columns = folder.read_positions("columns", bases.inputs, None)
    coefficients = folder.read("coefficients", "f", *[None] * drawn, None)
    count, size = len(columns), coefficients.shape[-1]
    functions: Kernel | Chaos
    if record["kind"] == "kernel":
        axes, factors = (
            {name: folder.read(name, kind, count) for name, kind in kinds.items()}
            for kinds in (AXES, FACTORS)
        )
        functions = Kernel(
            Axes(**axes), Factors(**factors), folder.read("centres", "f", count, size)
        )
    else:
        require(record["kind"] == "polynomials", f"it has a surrogate of kind {record['kind']!r}")
        inputs = folder.read_positions("inputs", count, size, None)
        functions = Chaos(
            mean=folder.read("mean", "f", count),
            recurrence=folder.read("recurrence", "f", count, DEGREE, 3),
            ends=folder.read("ends", "f", count, 2),
            inputs=inputs,
            degrees=folder.read_positions("degrees", DEGREE + 1, *inputs.shape),
        )
    return Linear(columns, functions, float(folder.read("intercept", "f")), coefficients)


def _write_transform(transform: Transform | None) -> Any:
    return _fields(transform, POWER) if isinstance(transform, Power) else transform and "logit"


def _read_transform(record: Any) -> Transform | None:
    if isinstance(record, dict):
        return Power(*(float(record[name]) for name in POWER))
    return {"logit": Logit(), None: None}[record]


def write_emulator(folder: Folder, emulator: Emulator, bases: Bases) -> Record:
    """Write its arrays, and return its record."""
    members = [
        {
            "weight": member.weight,
            "transform": _write_transform(member.transform),
            "mean": _write_part(folder / k / "mean", member.mean, bases),
            "draws": member.draws and _write_part(folder / k / "draws", member.draws, bases),
        }
        for k, member in enumerate(emulator.members)
    ]
    return {"members": members, "noise": _fields(emulator.noise, ("family", *NOISE))}


def read_emulator(folder: Folder, record: Record, bases: Bases) -> Emulator:
    """What `write_emulator` was given."""
    members = tuple(
        Member(
            weight=float(own["weight"]),
            mean=_read_part(folder / k / "mean", own["mean"], bases, False),
            transform=_read_transform(own["transform"]),
            draws=own["draws"] and _read_part(folder / k / "draws", own["draws"], bases, True),
        )
        for k, own in enumerate(record["members"])
    )
    noise = record["noise"]
    require(members and noise["family"] in ("normal", "count", "yes-or-no"), "a bad emulator")
    return Emulator(members, Noise(noise["family"], *(float(noise[name]) for name in NOISE)))


def write_copula(folder: Folder, copula: Copula) -> None:
    """Write a declared law."""
    folder.write(correlation=copula.correlation, values=copula.values, steps=copula.steps)


def read_copula(folder: Folder, inputs: int) -> Copula:
    """What `write_copula` was given."""
    return Copula(
        correlation=folder.read("correlation", "f", inputs, inputs),
        values=folder.read("values", "f", inputs, len(GRID)),
        steps=folder.read("steps", "f", inputs, len(GRID)),
    )
