"""Importing a library without a slow dependency that it rarely uses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _PlaceholderModule(ModuleType):
    """Takes a module's entry in `sys.modules`, and has a proxy for any attribute."""

    def __getattr__(self, name: str) -> _DeferredAttribute:
        if name.startswith("__"):  # The import system looks for `__path__` and others.
            raise AttributeError(name)
        return _DeferredAttribute(self.__name__, name)


class _DeferredAttribute:
    """A proxy for a module's attribute. A call or an attribute access imports the module."""

    def __init__(self, module_name: str, name: str) -> None:
        self._module_name = module_name
        self._name = name

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self._load_target()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load_target(), name)

    def _load_target(self) -> Any:
        _remove_placeholder(self._module_name)
        return getattr(import_module(self._module_name), self._name)


@contextmanager
def defer_import(module_name: str) -> Iterator[None]:
    """Within the block, make `from module_name import name` give a proxy. Not thread-safe."""
    sys.modules.setdefault(module_name, _PlaceholderModule(module_name))
    try:
        yield
    finally:
        _remove_placeholder(module_name)


def _remove_placeholder(module_name: str) -> None:
    if isinstance(sys.modules.get(module_name), _PlaceholderModule):
        del sys.modules[module_name]
