"""Errors, array types, data containers, registries, and memory and thread limits."""
