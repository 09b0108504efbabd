"""Functions of one input."""
