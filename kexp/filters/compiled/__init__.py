"""The recursions' Numba loops. Each module compiles on import, so import it lazily."""
