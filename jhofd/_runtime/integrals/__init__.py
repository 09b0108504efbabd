"""Integrals of any function under a declared law, in the normal scores of its copula."""
