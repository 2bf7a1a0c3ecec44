"""The `regex` module's own parse tree of a pattern, and how large compiling would make it."""

from typing import Any

from regex import _regex_core

MAX_UNROLLED_SIZE = 100_000

core: Any = _regex_core


def parse(source: str, flags: int) -> Any:
    while True:
        reader = core.Source(source)
        info = core.Info(flags, reader.char_type, {})
        info.guess_encoding = core.UNICODE
        reader.ignore_space = bool(info.flags & core.VERBOSE)
        if hasattr(reader, "use_unicode_space"):
            reader.use_unicode_space(bool(info.flags & core.VERSION1))
        try:
            return core._parse_pattern(reader, info)
        except core._UnscopedFlagSet:
            flags = info.global_flags


def unrolled_size(node: Any) -> int:
    """`regex` writes out each required repeat as it compiles, so `(a{9999}){9999}` fills memory."""
    repeats: int = max(1, getattr(node, "min_count", 1))
    return repeats * max(1, sum(map(unrolled_size, children_of(node))))


def children_of(node: Any) -> list[Any]:
    children = [*getattr(node, "items", ()), *getattr(node, "branches", ())]
    for name in ("subpattern", "yes_item", "no_item"):
        if child := getattr(node, name, None):
            children.append(child)
    return children
