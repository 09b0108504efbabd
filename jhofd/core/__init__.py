"""The method in pure JAX: fixed shapes, no printing, and no exceptions on values."""

from .bases.families import Basis, Fourier, Polynomial, Splines
from .published import GreedyFit, greedy_hofd

__all__ = ["Basis", "Fourier", "GreedyFit", "Polynomial", "Splines", "greedy_hofd"]
