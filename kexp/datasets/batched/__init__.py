"""Datasets from files that exceed the memory budget."""
