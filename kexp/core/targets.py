"""Imports the object that a dotted name in a config, such as a `_target_`, refers to."""

from importlib import import_module
from typing import Any

from kexp.core.errors import InputError, suggest_name
from kexp.core.tracebacks import format_user_traceback, mark_user_module


def import_target(target: str) -> Any:
    """Return the object without calling it, or None if `target` names no importable module."""
    module_name, _, name = target.rpartition(".")
    # Importing a __main__ module would run its program.
    if not module_name or "__main__" in module_name:
        return None
    mark_user_module(module_name)
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        hint = " Install its package, or put its directory on PYTHONPATH."
        raise InputError(
            f"Cannot import the _target_ {target}: {str(error).rstrip('.')}."
            f"{format_user_traceback(error) or hint}"
        ) from None
    if not hasattr(module, name):
        names = [key for key, value in vars(module).items() if key[0] != "_" and callable(value)]
        names = [key for key in dir(module) if key[0].isupper() or key in names]
        raise InputError(f"Unknown _target_ {target}. {suggest_name(name, names)}")
    return getattr(module, name)
