"""Reading and editing a runtime's settings, in the syntax and layout that they were saved in."""

import codecs
from pathlib import Path
from typing import Protocol

from agentctl.apply.syntax import jsonc, plain_json, toml, yaml
from agentctl.core.errors import AgentctlError
from agentctl.core.files import not_utf8
from agentctl.runtimes.settings import Settings


class Syntax(Protocol):
    """The text has no BOM and no CRLF. Both functions raise ValueError."""

    NAME: str

    def parse(self, text: str) -> object: ...

    def render(self, settings: Settings, like: str) -> str: ...


_BY_SUFFIX: dict[str, Syntax] = {".json": plain_json, ".jsonc": jsonc, ".toml": toml, ".yaml": yaml}


class BadSettings(AgentctlError):
    code = "bad_settings"

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"cannot edit {path}: {cause}", hint="correct the file, then apply again")


def parse(path: Path, content: bytes | None, suffix: str | None = None) -> Settings:
    syntax, text = _BY_SUFFIX[suffix or path.suffix], _text(path, content)
    try:
        settings = syntax.parse(text)
    except (ValueError, RecursionError) as error:
        raise BadSettings(path, f"it is not valid {syntax.NAME}: {error}") from error
    if not isinstance(settings, dict):
        raise BadSettings(path, f"it is not a {syntax.NAME} object")
    return settings


def render(path: Path, settings: Settings, like: bytes | None, suffix: str | None = None) -> bytes:
    """With the comments, layout, line ends and BOM of `like`."""
    syntax, like = _BY_SUFFIX[suffix or path.suffix], like or b""
    before = _text(path, like)
    lacks_newline = before and not before.endswith("\n")
    try:
        text = syntax.render(settings, before + "\n" if lacks_newline else before)
        text = text.removesuffix("\n") if lacks_newline else text
        # Such as a YAML anchor, through which an edit would reach other settings.
        if syntax.parse(text) != settings:
            raise ValueError("its layout would make the edit change other settings too")
    except (ValueError, RecursionError) as error:
        raise BadSettings(path, error) from error
    if b"\r\n" in like:
        text = text.replace("\n", "\r\n")
    mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
    # Half an emoji has no UTF-8, and Python's escape for it is JSON's too.
    return mark + text.encode(errors="backslashreplace")


def _text(path: Path, content: bytes | None) -> str:
    try:
        return (content or b"").decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
