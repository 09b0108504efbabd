"""A declared law of the inputs: marginals, a Gaussian copula, and integrals over them."""

from .declared import Law

__all__ = ["Law"]
