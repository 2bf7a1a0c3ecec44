"""JSON with comments and trailing commas."""

import json
import re
from functools import reduce
from typing import Any, NamedTuple

from agentctl.apply.syntax import plain_json
from agentctl.core.edits import KeyEdit, edits
from agentctl.runtimes.settings import Settings, blank_comments

NAME = "JSONC"

_GAP = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def parse(text: str) -> Any:
    return plain_json.parse(blank_comments(text))


def render(settings: Settings, like: str) -> str:
    if not blank_comments(like).strip():
        return like + plain_json.render(settings, "")
    return reduce(_edited, edits(parse(like), settings), like)


def _edited(text: str, edit: KeyEdit) -> str:
    bare = blank_comments(text)
    opening = bare.index("{")
    for key in edit.parents:
        opening = next(it.value_start for it in _members(bare, opening) if it.key == key)
    members = _members(bare, opening)
    if edit.action == "add":
        return _with_member(text, opening, members, edit)
    member = next(it for it in members if it.key == edit.key)
    if edit.action == "replace":
        value = json.dumps(edit.value, ensure_ascii=False)
        return text[: member.value_start] + value + text[member.end :]
    commas = blank_comments(text, keep_commas=True)
    start, end = member.start, member.end
    if comma := re.match(r"\s*,", commas[end:]):
        text = text[: end + comma.end() - 1] + text[end + comma.end() :]
    elif member is not members[0]:
        before = commas.rindex(",", 0, start)
        text, start, end = text[:before] + text[before + 1 :], start - 1, end - 1
    # Its line goes with it, if that holds nothing else.
    indent = re.search(r"\n[ \t]*\Z", text[:start])
    return text[: indent.start() if indent and text[end] == "\n" else start] + text[end:]


def _with_member(text: str, opening: int, members: list[_Member], edit: KeyEdit) -> str:
    """Unless its place matters, a new key goes first, where it follows no value or comment."""
    entry = json.dumps(edit.value, ensure_ascii=False)
    if isinstance(edit.key, str):
        entry = f"{json.dumps(edit.key, ensure_ascii=False)}: {entry}"
    elif edit.key:
        end = members[edit.key - 1].end
        return f"{text[:end]},{entry}{text[end:]}"
    indent = plain_json.indent_of(text) * (len(edit.parents) + 1)
    if edit.follows is not None:
        end = next(it.end for it in members if it.key == edit.follows)
        if not (rest := re.match(r"[ \t]*(,?)[ \t]*(//.*)?(?=\n)", text[end:])):
            return f"{text[:end]},{entry}{text[end:]}"
        at, comma = end + rest.end(), "" if rest[1] else ","
        return f"{text[:end]}{comma}{rest[0]}\n{indent}{entry}{rest[1]}{text[at:]}"
    comma = "," if members else ""
    if rest := re.match(r"[ \t]*(//.*)?(?=\n)", text[opening + 1 :]):
        at = opening + 1 + rest.end()
        return f"{text[:at]}\n{indent}{entry}{comma}{text[at:]}"
    return f"{text[: opening + 1]}{entry}{comma}{text[opening + 1 :]}"


def _members(bare: str, opening: int) -> list[_Member]:
    def after_gap(position: int) -> int:
        gap = _GAP.match(bare, position)
        return gap.end() if gap else position

    decode, members, end = json.JSONDecoder().raw_decode, list[_Member](), opening + 1
    while bare[start := after_gap(end)] not in "]}":
        key, end = decode(bare, start) if bare[opening] == "{" else (len(members), start)
        value_start = after_gap(end)
        end = decode(bare, value_start)[1]
        members.append(_Member(key, start, value_start, end))
    return members
