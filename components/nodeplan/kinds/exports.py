"""Keeps imports quick. Checking a file imports neither Pulumi nor the components."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


def lazily(package: str, *modules: str) -> Callable[[str], Any]:
    """A module `__getattr__` that finds each name of `__all__` in the first module with it."""

    def find(name: str) -> Any:
        if name in import_module(package).__all__:
            for module in modules:
                if name in (names := vars(import_module(module, package))):
                    return names[name]
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find


@contextmanager
def pause_collection() -> Iterator[None]:
    """Pauses the garbage collector for a large import, all of whose objects live on."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
