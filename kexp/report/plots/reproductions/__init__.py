"""The figures of the reproductions, drawn from plain tables."""
