"""Editing a runtime's JSON settings, in the layout that they were saved in."""

import codecs
import json
import math
import re
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.files import not_utf8
from agentctl.runtimes.settings import Settings


class BadSettings(AgentctlError):
    code = "bad_settings"

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"cannot edit {path}: {cause}", hint="correct the file, then apply again")


def parse(path: Path, content: bytes | None) -> Settings:
    try:
        text = (content or b"").decode("utf-8-sig")
        settings = (
            json.loads(text, object_pairs_hook=_object, parse_float=_real, parse_constant=_real)
            if text.strip()
            else {}
        )
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    except (ValueError, RecursionError) as error:
        raise BadSettings(path, f"it is not valid JSON: {error}") from error
    if not isinstance(settings, dict):
        raise BadSettings(path, "it is not a JSON object")
    return settings


def render(settings: Settings, like: bytes | None) -> bytes:
    """With the indent, line ends and BOM of `like`."""
    like = like or b"\n"
    indent = re.search(rb'\n([ \t]+)"', like)
    text = json.dumps(settings, ensure_ascii=False, indent=indent[1].decode() if indent else 2)
    text += "\n" if like.endswith(b"\n") else ""
    if b"\r\n" in like:
        text = text.replace("\n", "\r\n")
    mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
    # Half an emoji has no UTF-8, and Python's escape for it is JSON's too.
    return mark + text.encode(errors="backslashreplace")


def _object(pairs: list[tuple[str, object]]) -> Settings:
    settings: Settings = {}
    for key, value in pairs:
        # Writing the file back would drop the first.
        if key in settings:
            raise ValueError(f"the key {key!r} is there twice")
        settings[key] = value
    return settings


def _real(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
