"""Editing YAML. The parser's marks say which lines to change, and the others stay as they are."""

import sys
import textwrap
from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import yaml

from agentctl.core.edits import KeyEdit, edits

# Each edit parses the text again. A key that needs more than these is written anew.
_MOST_EDITS_OF_A_KEY = 32


def dumped(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=sys.maxsize)


def edited(text: str, wanted: Mapping[str, Any], parse: Callable[[str], Any]) -> str:
    """`text` ends with a line end. Parse the result to check it: an anchor can spread an edit."""
    by_key: dict[str, list[KeyEdit]] = {}
    for edit in edits(parse(text), wanted):
        by_key.setdefault((*edit.parents, edit.key)[0], []).append(edit)
    for key, needed in by_key.items():
        is_few = len(needed) <= _MOST_EDITS_OF_A_KEY
        for edit in needed if is_few else [KeyEdit("replace", (), key, wanted[key])]:
            text = _edited(text, parse(text), edit)
    return text


def _edited(text: str, whole: Any, edit: KeyEdit) -> str:
    try:
        node = next(yaml.compose_all(text, yaml.SafeLoader), None)
    except yaml.YAMLError as error:
        raise ValueError("its layout cannot be followed") from error
    if not isinstance(node, yaml.MappingNode):
        return text + _block({edit.key: edit.value}, 0)
    parents = edit.parents
    while parents and not node.flow_style:
        step, parents = parents[0], parents[1:]
        node = node.value[step] if isinstance(step, int) else _entry(node, step)[1]
        whole = whole[step]
    if node.flow_style:
        edit.make_in(reduce(getitem, parents, whole))
        return text[: node.start_mark.index] + _flow(whole) + text[node.end_mark.index :]
    if isinstance(node, yaml.SequenceNode):
        return _with_item(text, node, edit)
    return _with_entry(text, node, edit)


def _with_entry(text: str, table: yaml.MappingNode, edit: KeyEdit) -> str:
    lines = _block({edit.key: edit.value}, table.value[0][0].start_mark.column)
    if edit.action == "add":
        end = _end_of_lines(text, table)
        return text[:end] + lines + text[end:]
    key, old = _entry(table, edit.key)
    is_one_word = isinstance(old, yaml.ScalarNode) and old.value and old.style not in ("|", ">")
    if edit.action == "replace" and is_one_word and not isinstance(edit.value, dict | list):
        is_quoted = old.style and isinstance(edit.value, str)
        word = _flow(edit.value, old.style if is_quoted else None)
        return text[: old.start_mark.index] + word + text[old.end_mark.index :]
    start, end = key.start_mark.index - key.start_mark.column, _end_of_lines(text, old)
    return text[:start] + (lines if edit.action == "replace" else "") + text[end:]


def _with_item(text: str, items: yaml.SequenceNode, edit: KeyEdit) -> str:
    def dash_of(item: yaml.Node) -> tuple[int, int]:
        dash = text.rindex("-", 0, item.start_mark.index)
        return text.rfind("\n", 0, dash) + 1, dash

    line, dash = dash_of(items.value[0])
    if edit.action == "remove":
        item = items.value[edit.key]
        return text[: dash_of(item)[0]] + text[_end_of_lines(text, item) :]
    at = _end_of_lines(text, items.value[edit.key - 1]) if edit.key else line
    return text[:at] + _block([edit.value], dash - line) + text[at:]


def _entry(table: yaml.Node, key: str) -> tuple[Any, Any]:
    entries = [entry for entry in table.value if entry[0].value == key]
    if len(entries) != 1:
        raise ValueError(f"the key {key!r} is there twice, or comes from a `<<` merge")
    return entries[0][0], entries[0][1]


def _end_of_lines(text: str, node: Any) -> int:
    """A block's own end mark lies past the comments that follow it, which are not its own."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return text.index("\n", node.end_mark.index - 1) + 1


def _block(value: object, column: int) -> str:
    return textwrap.indent(dumped(value), " " * column)


def _flow(value: object, quote: str | None = None) -> str:
    text = yaml.safe_dump(
        [value],
        default_flow_style=True,
        default_style=quote,
        sort_keys=False,
        allow_unicode=True,
        width=sys.maxsize,
    )
    return text.strip()[1:-1]
