"""The mapping from the names in a config to the objects that implement them."""

from collections.abc import Callable, Iterator

from kexp.core.errors import InputError, suggest_name


class Registry[T]:
    """Named classes or factories of one `kind`, such as "kernel", in registration order."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.entries: dict[str, T] = {}

    def register(self, name: str) -> Callable[[T], T]:
        """Return a decorator that registers a class or function under `name`."""
        if not isinstance(name, str) or not name:
            raise InputError(
                f"A {self.kind} is registered under a name, as in "
                f'@register_{self.kind}("my_{self.kind}"); got {name!r}.'
            )

        def add_entry(entry: T) -> T:
            # Executing a file or notebook cell again replaces its own earlier definition.
            existing = _get_definition_name(self.entries.get(name, entry))
            if existing != _get_definition_name(entry):
                raise InputError(
                    f"The {self.kind} {name!r} is already registered, by {existing}. "
                    "Choose another name."
                )
            self.entries[name] = entry
            return entry

        return add_entry

    def unregister(self, name: str) -> None:
        del self.entries[name]

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise InputError(f"Unknown {self.kind} {name!r}. {suggest_name(str(name), self)}")
        return self.entries[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def list_names(self, predicate: Callable[[T], bool] = lambda _: True) -> list[str]:
        """Return the names of the entries that satisfy `predicate`."""
        return [name for name, entry in self.entries.items() if predicate(entry)]


def _get_definition_name(entry: object) -> str:
    if hasattr(entry, "__qualname__"):
        return f"{entry.__module__}.{entry.__qualname__}"
    return repr(entry)
