"""Looks for a better surrogate than the default fit, and makes a model of any surrogate."""
