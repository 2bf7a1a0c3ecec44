"""YAML. The parser's marks say which lines to change, and the others are left as they are."""

import sys
import textwrap
from functools import reduce
from operator import getitem
from typing import Any

import yaml

from agentctl.apply.syntax.edits import KeyEdit, edits
from agentctl.runtimes.settings import Settings
from agentctl.runtimes.yaml_settings import load_yaml

NAME = "YAML"


def parse(text: str) -> Any:
    settings = load_yaml(text)
    return {} if settings is None else settings


def render(settings: Settings, like: str) -> str:
    return reduce(_edited, edits(parse(like), settings), like)


def _edited(text: str, edit: KeyEdit) -> str:
    whole = parse(text)
    node = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(node, yaml.MappingNode):
        return text + _block({edit.key: edit.value}, 0)
    parents = edit.parents
    while parents and not node.flow_style:
        node, whole, parents = _entry(node, parents[0])[1], whole[parents[0]], parents[1:]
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
    text = yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    return textwrap.indent(text, " " * column)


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
