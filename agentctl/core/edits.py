"""The smallest edits that turn some settings into others, so that comments around them stay."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple


class InOrder(dict[str, Any]):
    """A table in which the place of a new key has a meaning."""


class KeyEdit(NamedTuple):
    action: Literal["add", "replace", "remove"]
    # The keys and indexes that lead to the table or list that is edited.
    parents: tuple[Any, ...]
    # An index, in a list.
    key: Any
    value: Any = None
    # For an addition to an `InOrder` table, the key that it comes after.
    follows: str | None = None

    def make_in(self, container: Any) -> None:
        if self.action == "remove":
            del container[self.key]
        elif isinstance(container, list):
            container.insert(self.key, self.value)
        else:
            container[self.key] = self.value


def edits(before: Any, after: Any, parents: tuple[Any, ...] = ()) -> Iterator[KeyEdit]:
    """To be made in order. Additions come first, so that no table or list is empty on the way."""
    if isinstance(before, list):
        matcher = SequenceMatcher(None, list(map(repr, before)), list(map(repr, after)), False)
        for kind, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            old, new = before[start:end], after[new_start:new_end]
            if kind == "replace" and len(old) == len(new) == 1 and _is_same_item(*old, *new):
                yield from edits(old[0], new[0], (*parents, start))
            elif kind != "equal":
                for offset, value in enumerate(new):
                    yield KeyEdit("add", parents, end + offset, value)
                yield from (KeyEdit("remove", parents, start) for _ in range(start, end))
        return
    for previous, (key, value) in zip([None, *after], after.items(), strict=False):
        if key not in before:
            follows = previous if isinstance(after, InOrder) else None
            yield KeyEdit("add", parents, key, value, follows)
        elif before[key] == value:
            continue
        elif value and any(
            isinstance(value, it) and isinstance(before[key], it) for it in (dict, list)
        ):
            yield from edits(before[key], value, (*parents, key))
        else:
            yield KeyEdit("replace", parents, key, value)
    yield from (KeyEdit("remove", parents, key) for key in before if key not in after)


def _is_same_item(old: Any, new: Any) -> bool:
    """Two tables of one `name`. In YAML the first key is on the dash's line, so it must stay."""
    if not (isinstance(old, dict) and isinstance(new, dict) and "name" in old):
        return False
    return all(old[key] == new.get(key) for key in ("name", next(iter(old))))
