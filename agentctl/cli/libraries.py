"""Importing typer and msgspec without the modules that they load and a verb never uses.

Those are a tenth of start-up. Code that imports one of them afterwards gets the real module.
"""

import sys
from contextlib import suppress
from functools import partial
from importlib import import_module  # noqa: TID251
from types import ModuleType

# Each with the functions that typer imports from it by name.
_UNUSED_BY_VERBS = {
    "difflib": ("get_close_matches",),
    "shellingham": (),
    "shutil": ("get_terminal_size",),
    "subprocess": (),
}


class _StandIn(ModuleType):
    """Loads the real module when something in it is used."""

    def __init__(self, name: str, functions: tuple[str, ...]) -> None:
        super().__init__(name)
        self.__path__ = []
        for function in functions:
            setattr(self, function, partial(self._call, function))

    def __getattr__(self, name: str) -> object:
        _withdraw(self.__name__, self)
        return getattr(import_module(self.__name__), name)

    def _call(self, function: str, *given: object, **named: object) -> object:
        return self.__getattr__(function)(*given, **named)  # type: ignore[operator]


def import_leanly() -> None:
    held = {name: _StandIn(name, functions) for name, functions in _UNUSED_BY_VERBS.items()}
    # None is as if it were not installed: msgspec then finds the same names in `typing`.
    entries = held | {"typing_extensions": None}
    for name, entry in entries.items():
        sys.modules.setdefault(name, entry)  # type: ignore[arg-type]
    try:
        # A later release may not do without. It is then imported in the usual way.
        with suppress(ImportError):
            import msgspec  # noqa: F401
            import typer  # noqa: F401
    finally:
        for name, entry in entries.items():
            _withdraw(name, entry)


def _withdraw(name: str, entry: ModuleType | None) -> None:
    if name in sys.modules and sys.modules[name] is entry:
        del sys.modules[name]
