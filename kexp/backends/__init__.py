"""Numerical primitives: the `Backend` protocol, its NumPy implementation, and compiled loops."""
