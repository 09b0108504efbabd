"""Standard engineering models. Given NumPy arrays or data frames, they work in float64."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri

from .problem import Problem
from .sampling import (
    correlation_matrix,
    gaussian,
    namespace,
    normal,
    triangular,
    uniform,
)


def _columns(X: Any) -> Any:
    return X.T if isinstance(X, jax.Array) else np.asarray(X, float).T


def _at_score(entry: dict[str, Any], z: jax.Array) -> jax.Array:
    if entry["law"] == "uniform":
        return entry["low"] + (entry["high"] - entry["low"]) * ndtr(z)
    if entry["law"] == "normal":
        return entry["mean"] + entry["sd"] * z
    variance = math.log1p((entry["sd"] / entry["mean"]) ** 2)
    return entry["mean"] * jnp.exp(variance**0.5 * z - variance / 2)


def _problem(
    name: str, laws: dict[str, dict], formula: Callable, noise: float, pairs: dict | None = None
) -> Problem:
    R, marginals = correlation_matrix(len(laws), pairs or {}), list(laws.values())

    def inputs(key: jax.Array, n: int) -> jax.Array:
        return jnp.stack(list(map(_at_score, marginals, gaussian(R, key, n).T)), axis=1)

    def function(X: Any) -> Any:
        return formula(*_columns(X))

    return Problem(
        name, tuple(laws), inputs, function, noise, marginals=marginals, correlation=R.copy
    )


def borehole(*, noise: float = 0.0) -> Problem:
    """The flow of water through a borehole between two aquifers, in m^3 a year; X is (n, 8).

    The inputs are independent and uniform: the hole's radius rw, length L and conductivity Kw, the
    radius of influence r, and the upper and lower aquifers' transmissivities T and heads H.

    >>> borehole().names
    ('rw', 'r', 'Tu', 'Hu', 'Tl', 'Hl', 'L', 'Kw')
    """

    def flow(rw: Any, r: Any, Tu: Any, Hu: Any, Tl: Any, Hl: Any, L: Any, Kw: Any) -> Any:
        resistance = namespace(r).log(r / rw) * (1 / Tu + 1 / Tl) + 2 * L / (rw**2 * Kw)
        return 2 * math.pi * (Hu - Hl) / resistance

    ranges = {
        "rw": (0.05, 0.15), "r": (100, 50_000), "Tu": (63_070, 115_600), "Hu": (990, 1110),
        "Tl": (63.1, 116), "Hl": (700, 820), "L": (1120, 1680), "Kw": (9855, 12_045),
    }  # fmt: skip
    return _problem("borehole", {a: uniform(*ends) for a, ends in ranges.items()}, flow, noise)


def wing_weight(*, noise: float = 0.0) -> Problem:
    """The weight of a light aircraft's wing, in pounds, from ten independent uniform inputs.

    >>> wing_weight().names
    ('area', 'fuel', 'aspect', 'sweep', 'pressure', 'taper', 'thickness', 'load', 'gross', 'paint')
    """

    def weight(*inputs: Any) -> Any:
        area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = inputs
        cosine = namespace(sweep).cos(sweep * math.pi / 180)
        shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
        loads = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
        return 0.036 * area**0.758 * shape * loads + area * paint

    ranges = {
        "area": (150, 200), "fuel": (220, 300), "aspect": (6, 10), "sweep": (-10, 10),
        "pressure": (16, 45), "taper": (0.5, 1), "thickness": (0.08, 0.18), "load": (2.5, 6),
        "gross": (1700, 2500), "paint": (0.025, 0.08),
    }  # fmt: skip
    return _problem("wing_weight", {a: uniform(*ends) for a, ends in ranges.items()}, weight, noise)


def piston(*, noise: float = 0.0) -> Problem:
    """The time in seconds of one cycle of a piston, from seven independent uniform inputs.

    They are its mass M and area S, the gas's initial volume V0, the spring's stiffness k, the
    air's pressure P0 and temperature Ta, and the gas's temperature T0.

    >>> piston().names
    ('M', 'S', 'V0', 'k', 'P0', 'Ta', 'T0')
    """

    def period(M: Any, S: Any, V0: Any, k: Any, P0: Any, Ta: Any, T0: Any) -> Any:
        gas, force = P0 * V0 * Ta / T0, P0 * S + 19.62 * M - k * V0 / S
        # The root of a quadratic, in the form that does not cancel when the force is positive.
        volume = 2 * S * gas / ((force**2 + 4 * k * gas) ** 0.5 + force)
        return 2 * math.pi * (M / (k + gas * (S / volume) ** 2)) ** 0.5

    ranges = {
        "M": (30, 60), "S": (0.005, 0.02), "V0": (0.002, 0.01), "k": (1000, 5000),
        "P0": (90_000, 110_000), "Ta": (290, 296), "T0": (340, 360),
    }  # fmt: skip
    return _problem("piston", {a: uniform(*ends) for a, ends in ranges.items()}, period, noise)


def beam(*, noise: float = 0.0) -> Problem:
    """The deflection in metres of a cantilever's tip, which fails above 0.066; X is (n, 6).

    Two lognormal loads FX and FY act on a beam of lognormal stiffness E. Its width lX, height lY
    and length L are normal and correlated (Demange-Chryst, Bachoc and Morio, arXiv 2202.12679).

    >>> beam().law
    Law(FX, FY, E, lX, lY, L; correlated pairs: 3)
    """

    def deflection(FX: Any, FY: Any, E: Any, lX: Any, lY: Any, L: Any) -> Any:
        return 4 * L**3 / (E * lX * lY) * ((FX / lX**2) ** 2 + (FY / lY**2) ** 2) ** 0.5

    def lognormal(mean: float, variation: float) -> dict[str, Any]:
        return {"law": "lognormal", "mean": mean, "sd": variation * mean}

    laws = {
        "FX": lognormal(556.8, 0.08), "FY": lognormal(453.6, 0.08), "E": lognormal(200e9, 0.06),
        "lX": normal(0.062, 0.0062), "lY": normal(0.0987, 0.00987), "L": normal(4.29, 0.429),
    }  # fmt: skip
    return _problem("beam", laws, deflection, noise, {(3, 4): -0.55, (3, 5): 0.45, (4, 5): 0.45})


def flood(dependent: bool = True, *, noise: float = 0.0) -> Problem:
    """The height in metres by which a river tops its dyke; X is (n, 8). No exact indices.

    The overflow is Zv + H - Hd - Cb, with depth H = (Q / (B Ks sqrt((Zm - Zv) / L)))^0.6.

        Q   highest flow of the year   Gumbel(1013, 558) cut to [500, 3000]
        Ks  Strickler coefficient      Normal(30, 8) cut below at 15
        Zv  downstream level           triangular on [49, 51]
        Zm  upstream level             triangular on [54, 56]
        Hd  dyke height                uniform on [7, 9]
        Cb  bank level                 triangular on [55, 56]
        L   length of the stretch      triangular on [4990, 5010]
        B   width of the river         triangular on [295, 305]

    If `dependent`, Gaussian copulas join (Q, Ks) at 0.5, and (Zv, Zm) and (L, B) at 0.3.

    >>> flood().names
    ('Q', 'Ks', 'Zv', 'Zm', 'Hd', 'Cb', 'L', 'B')
    """
    if not isinstance(dependent, bool | np.bool_):
        raise ValueError(f"dependent must be True or False, got {dependent!r}")
    R = correlation_matrix(8, {(0, 1): 0.5, (2, 3): 0.3, (6, 7): 0.3} if dependent else {})

    def inputs(key: jax.Array, n: int) -> jax.Array:
        Q, Ks, Zv, Zm, Hd, Cb, L, B = gaussian(R, key, n).T
        low, high = (math.exp(-math.exp((1013 - end) / 558)) for end in (500, 3000))
        columns = [
            1013 - 558 * jnp.log(-jnp.log(low + (high - low) * ndtr(Q))),
            # By the upper tail: the lower one rounds to 1 in float32, and gives infinity.
            30 - 8 * ndtri(ndtr(-Ks) * ndtr((30 - 15) / 8)),
            50 + triangular(Zv),
            55 + triangular(Zm),
            7 + 2 * ndtr(Hd),
            55.5 + 0.5 * triangular(Cb),
            5000 + 10 * triangular(L),
            300 + 5 * triangular(B),
        ]
        return jnp.stack(columns, axis=1)

    def function(X: jax.Array) -> jax.Array:
        Q, Ks, Zv, Zm, Hd, Cb, L, B = _columns(X)
        return (Zv - Cb) - Hd + (Q / (B * Ks * ((Zm - Zv) / L) ** 0.5)) ** 0.6

    def peaked(low: float, high: float) -> dict[str, Any]:
        return {"law": "triangular", "low": low, "mode": (low + high) / 2, "high": high}

    laws = {
        "Q": {"law": "gumbel_r", "loc": 1013, "scale": 558, "truncate": [500, 3000]},
        "Ks": normal(30, 8) | {"truncate": [15, math.inf]},
        "Zv": peaked(49, 51), "Zm": peaked(54, 56), "Hd": uniform(7, 9), "Cb": peaked(55, 56),
        "L": peaked(4990, 5010), "B": peaked(295, 305),
    }  # fmt: skip
    marginals = list(laws.values())
    return Problem(
        "flood", tuple(laws), inputs, function, noise, marginals=marginals, correlation=R.copy
    )
