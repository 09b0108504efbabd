"""The method in pure JAX: fixed shapes, no printing, and no exceptions on values."""

from .adaptive.pure import AdaptiveFit, Status, adaptive_hofd
from .bases.families import Basis, Fourier, Polynomial, Splines
from .config import Config
from .published import GreedyFit, greedy_hofd
from .stages import Capacity

__all__ = [
    "AdaptiveFit", "Basis", "Capacity", "Config", "Fourier", "GreedyFit", "Polynomial", "Splines",
    "Status", "adaptive_hofd", "greedy_hofd",
]  # fmt: skip
