"""Surrogates that are not a plain sum of components, and the analyses that take any surrogate."""
