"""Atoms, the products of basis functions, and the search among them."""
