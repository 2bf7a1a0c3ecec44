"""Reading a runtime's JSON settings, in which any value may have any type."""

import re
from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.files import MIB, read_text
from agentctl.core.problems import Problems

MAX_SETTINGS_BYTES = 16 * MIB

Settings = dict[str, Any]


def read_settings(path: Path, problems: Problems, has_comments: bool = False) -> Settings:
    """A missing file holds no settings. Nor does a broken one, which is warned of."""
    with problems.reading(path):
        text = read_text(path, MAX_SETTINGS_BYTES)
        text = blank_comments(text) if has_comments else text
        try:
            return msgspec.json.decode(text.strip() or "{}", type=Settings)
        except (msgspec.DecodeError, RecursionError) as error:
            problems.warn("bad_settings", f"ignored {path}, which is not a JSON object: {error}")
    return {}


def as_object(value: object) -> Settings:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    """Text with a NUL can be no path or name, so it counts as unset."""
    return value if isinstance(value, str) and "\0" not in value else ""


def as_texts(value: object) -> list[str]:
    """A setting that is one string or a list of them."""
    return list(filter(None, map(as_text, value if isinstance(value, list) else [value])))


def with_entry(settings: Settings, key: str, value: object) -> Settings:
    """A copy. An empty value takes its key with it."""
    return {name: each for name, each in {**settings, key: value}.items() if name != key or value}


def blank_comments(text: str, keep_commas: bool = False) -> str:
    """JSONC as JSON: spaces stand for comments and trailing commas, so that nothing moves."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found["kept"] else re.sub(".", " ", found[0])

    # An unclosed string or comment runs to the end, so that it is scanned only once.
    string = r'"(?:[^"\\]++|\\.)*+"?'
    text = re.sub(rf"//.*|/\*(?s:.*?)\*/|(?P<kept>{string}|/\*(?s:.*))", blank, text)
    return text if keep_commas else re.sub(rf"(?P<kept>{string})|,(?=\s*+[\]}}])", blank, text)
