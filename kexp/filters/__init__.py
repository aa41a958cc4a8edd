"""Online recursions, one per file. Importing this package registers the built-in ones."""

from kexp.filters.base import RECURSIONS, Recursion, create_recursion, register_recursion

# isort: split
from kexp.filters import (  # noqa: F401
    cmac,
    consecutive_rls,
    fb_krls,
    kap,
    klms,
    kmcc,
    krls,
    krls_t,
    lms,
    qklms,
    rlms,
    rls,
    sw_krls,
)

__all__ = ["RECURSIONS", "Recursion", "create_recursion", "register_recursion"]
