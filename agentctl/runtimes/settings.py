"""Reading a runtime's JSON settings, in which any value may have any type."""

from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.files import MIB, read_text
from agentctl.core.problems import Problems

MAX_SETTINGS_BYTES = 16 * MIB

Settings = dict[str, Any]


def read_settings(path: Path, problems: Problems) -> Settings:
    """A missing file holds no settings. Nor does a broken one, which is warned of."""
    with problems.reading(path):
        text = read_text(path, MAX_SETTINGS_BYTES)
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
