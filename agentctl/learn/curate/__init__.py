"""What a person can do about what was learned."""

from collections.abc import Iterable
from difflib import unified_diff

from agentctl.core.redaction import redact


def diff_of(edits: Iterable[tuple[object, bytes | None, bytes | None]]) -> str:
    """Each edit is a path, with its content before and after."""

    def lines(content: bytes | None) -> list[str]:
        text = (
            redact(content.decode("utf-8-sig", "replace").replace("\r\n", "\n")) if content else ""
        )
        return text.removesuffix("\n").split("\n") if text else []

    return "\n".join(
        line
        for path, before, after in edits
        for line in unified_diff(
            lines(before),
            lines(after),
            "/dev/null" if before is None else str(path),
            "/dev/null" if after is None else str(path),
            lineterm="",
        )
    )
