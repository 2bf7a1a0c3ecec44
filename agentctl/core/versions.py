"""The version that each stored format carries, and what a reader does with one it does not know."""

import msgspec

from agentctl.core.errors import AgentctlError


class NewerSchema(AgentctlError):
    """What a later release stored. It is never rewritten, and never taken for empty."""

    code = "newer_schema"

    def __init__(self, place: object, found: object, known: int) -> None:
        super().__init__(
            f"{place} is from a newer agentctl: its schema is {found}, and this one reads {known}",
            hint="upgrade agentctl; nothing in the file was changed",
        )


class _Versioned(msgspec.Struct):
    schema: int = 0


def schema_in(document: bytes | str) -> int:
    """Whatever shape the rest of the JSON has. 0 if it does not say."""
    try:
        return msgspec.json.decode(document, type=_Versioned).schema
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return 0


def is_newer(written: str | None, known: int) -> bool:
    """For a version in text, which a person may have left out or retyped."""
    return (written or "").strip().removesuffix(".0") not in ("", *map(str, range(known + 1)))
