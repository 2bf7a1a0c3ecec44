"""JSON, which has no comments to keep, and so is written anew."""

import json
import math
import re

from agentctl.runtimes.settings import Settings

NAME = "JSON"


def parse(text: str) -> object:
    if not text.strip():
        return {}
    return json.loads(text, object_pairs_hook=_object, parse_float=_real, parse_constant=_real)


def render(settings: Settings, like: str) -> str:
    return json.dumps(settings, ensure_ascii=False, indent=indent_of(like)) + "\n"


def indent_of(text: str) -> str:
    indent = re.search(r'\n([ \t]+)"', text)
    return indent[1] if indent else "  "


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
