"""Scales on which an output is simpler than on its own. They take NumPy and JAX arrays alike."""

from typing import Any

from ..arrays import Leaf, pytree

# Box and Cox's power is kept above this, where it is a logarithm to six digits.
LEAST_POWER = 1e-7
# The largest exponent that an inverse takes, so that squares stay finite in float64.
LARGEST_EXPONENT = 80.0


def box_cox(log: Any, power: Any) -> Any:
    """(v^power - 1) / power from log v, for a power of either sign."""
    xp = log.__array_namespace__()
    small = abs(power) < LEAST_POWER
    safe = xp.where(small, 1, power)
    exponent = xp.minimum(safe * log, LARGEST_EXPONENT)
    return xp.where(small, log + power * log**2 / 2, xp.expm1(exponent) / safe)


@pytree
class Power:
    """Box and Cox's z = (v^power - 1) / power, of v = (y - origin) / unit; power 0 is the log.

    Past the origin it goes on with v's sign (Bickel and Doksum), so power 1 is a straight line.
    """

    origin: Leaf = 0.0
    unit: Leaf = 1.0
    power: Leaf = 0.0

    def forward(self, y: Any) -> Any:
        """From y, on the runs' side of the origin, to z."""
        xp = y.__array_namespace__()
        return box_cox(xp.log((y - self.origin) / self.unit), self.power)

    def inverse(self, z: Any) -> Any:
        """From z to y."""
        xp = z.__array_namespace__()
        if self.power < LEAST_POWER:
            return self.origin + self.unit * xp.exp(xp.minimum(z, LARGEST_EXPONENT))
        base = 1 + self.power * z
        # |base| - 1 as it is, since adding one would round a small power away.
        excess = xp.where(base > 0, self.power * z, -base - 1)
        exponent = xp.log1p(xp.maximum(excess, xp.finfo(z.dtype).eps - 1)) / self.power
        size = xp.exp(xp.minimum(exponent, LARGEST_EXPONENT))
        return self.origin + self.unit * xp.sign(base) * size


@pytree
class Logit:
    """The log odds of a yes-or-no output."""

    def inverse(self, z: Any) -> Any:
        """From log odds to a probability."""
        xp = z.__array_namespace__()
        return xp.exp(-xp.logaddexp(0, -z))


Transform = Power | Logit
