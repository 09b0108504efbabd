"""Laws written as text: TOML law files, and SALib's problems and parameter files."""

import math
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats


def _lognormal(mean: float, sd: float) -> Any:
    variance = math.log1p((sd / mean) ** 2)
    return stats.lognorm(math.copysign(variance**0.5, sd), scale=mean * math.exp(-variance / 2))


def _triangular(low: float, mode: float, high: float) -> Any:
    return stats.triang((mode - low) / (high - low), low, high - low)


# Families in an engineer's own parameters. Any other name is looked up in scipy.stats.
FAMILIES: dict[str, Callable] = {
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "loguniform": lambda low, high: stats.loguniform(low, high),
    "triangular": _triangular,
    "normal": lambda mean, sd: stats.norm(mean, sd),
    "lognormal": _lognormal,
}


def _salib_triangular(*bounds: float) -> Any:
    low, high, peak = (0, *bounds)[-3:]
    return stats.triang(peak, low, high - low)


SALIB: dict[str, Callable] = {
    "unif": FAMILIES["uniform"],
    "logunif": FAMILIES["loguniform"],
    "norm": FAMILIES["normal"],
    "triang": _salib_triangular,
    "lognorm": lambda mean, sd: stats.lognorm(sd, scale=math.exp(mean)),
    "truncnorm": lambda a, b, mean, sd: stats.truncnorm((a - mean) / sd, (b - mean) / sd, mean, sd),
    "weibull": lambda shape, scale, start=0: stats.weibull_min(shape, start, scale),
}


class Truncated:
    """A frozen continuous distribution, cut to [low, high]."""

    def __init__(self, whole: Any, low: float, high: float) -> None:
        self.whole, self.below, self.above = whole, whole.cdf(low), whole.sf(high)
        self.ends = tuple(np.clip([low, high], *whole.support()))
        self.mass = 1 - self.below - self.above
        if hasattr(whole, "pmf") or not self.mass > 0:
            raise ValueError("truncate needs a continuous law, and a range that it can take")

    def support(self) -> tuple:
        return self.ends

    def cdf(self, x: Any) -> Any:
        return ((self.whole.cdf(x) - self.below) / self.mass).clip(0, 1)

    def ppf(self, q: Any) -> Any:
        return self.whole.ppf(self.below + q * self.mass)

    def isf(self, q: Any) -> Any:
        return self.whole.isf(self.above + q * self.mass)


def declared(entry: Any, name: str) -> Any:
    """The marginal that one entry of a law file declares."""
    if not isinstance(entry, dict):
        return entry
    given = dict(entry)
    family, cut = given.pop("law", None), given.pop("truncate", None)
    if family is None:
        values, chances = (np.ravel(given.get(key, [])) for key in ("values", "probabilities"))
        if set(entry) != {"values", "probabilities"} or len(values) != len(chances):
            raise ValueError(
                f'input {name!r} needs a law, as in {{law = "normal", mean = 0, sd = 1}}, '
                "or lists of values and probabilities of one length"
            )
        return dict(zip(values.tolist(), chances.tolist()))
    make: Any = FAMILIES.get(str(family), getattr(stats, str(family), None))
    if str(family) in FAMILIES:
        takes = ", ".join(make.__code__.co_varnames[: make.__code__.co_argcount])
    elif isinstance(make, stats.rv_continuous | stats.rv_discrete):
        takes = f"the parameters of scipy.stats.{family}"
    else:
        raise ValueError(
            f"input {name!r} has the unknown law {family!r}: use {', '.join(FAMILIES)} "
            "or the name of a distribution in scipy.stats"
        )
    try:
        marginal = make(**{key: float(value) for key, value in given.items()})
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(
            f"input {name!r}: {family} takes {takes}, and cannot use {given}"
        ) from error
    try:
        return marginal if cut is None else Truncated(marginal, *cut)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"input {name!r}: truncate must be [low, high], a range that a continuous law can take"
        ) from error


def is_salib(marginals: Any) -> bool:
    """Whether this is a SALib problem, and not a law of inputs called `names` and `bounds`."""
    if not (isinstance(marginals, Mapping) and {"names", "bounds"} <= set(marginals)):
        return False
    bounds = marginals["bounds"]
    return isinstance(bounds, list | tuple | np.ndarray) and all(map(np.ndim, bounds))


def from_salib(problem: Mapping) -> dict[str, Any]:
    """The marginals of a SALib problem."""
    names, bounds, families = list(problem["names"]), problem["bounds"], problem.get("dists")
    families = ["unif"] * len(names) if families is None else families
    if not len(set(names)) == len(names) == len(bounds) == len(families):
        raise ValueError("a SALib problem needs different names, with bounds and a dist for each")
    marginals = {}
    for name, family, numbers in zip(names, families, bounds):
        if family not in SALIB:
            raise ValueError(f"input {name!r} has the dist {family!r}: use {', '.join(SALIB)}")
        try:
            marginals[name] = SALIB[family](*map(float, numbers))
        except (TypeError, ValueError, ArithmeticError) as error:
            raise ValueError(f"input {name!r}: {family} cannot use the bounds {numbers}") from error
    return marginals


def read_parameter_file(path: Path) -> dict[str, Any]:
    """SALib's lines of name, two bounds, and perhaps a group and a dist."""
    import pandas as pd

    columns = ["name", "low", "high", "group", "dist"]
    lines = pd.read_csv(
        path, sep=r"\s*[,;\t]\s*| +", engine="python", names=columns, comment="#", dtype=str,
        keep_default_na=False, index_col=False, encoding="utf-8-sig",
    ).fillna("")  # fmt: skip
    bounds, families = lines[["low", "high"]].to_numpy().tolist(), lines.dist.replace("", "unif")
    return from_salib({"names": lines.name, "bounds": bounds, "dists": families})


def read_law_file(path: Path) -> tuple[dict[str, Any], dict[tuple[str, str], Any]]:
    """The marginals and the correlated pairs of a TOML law file."""
    content = tomllib.loads(path.read_text("utf-8-sig"))
    inputs, pairs = content.pop("inputs", None), content.pop("correlation", {})
    if content or not isinstance(inputs, dict):
        raise ValueError("a law file holds an [inputs] table, and perhaps a [correlation] table")
    if not (isinstance(pairs, dict) and all(isinstance(row, dict) for row in pairs.values())):
        raise ValueError("each line of [correlation] must name two inputs, as in: a.b = 0.5")
    marginals = {name: declared(entry, name) for name, entry in inputs.items()}
    return marginals, {(a, b): r for a, row in pairs.items() for b, r in row.items()}
