"""Which session a person means."""

from collections.abc import Collection

from agentctl.core.errors import BadInput


def session_meant(start: str, known: Collection[str], hint: str) -> str:
    wanted = start.strip().lower()
    found = {it for it in known if it.lower() == wanted}
    found = found or {it for it in known if wanted and it.lower().startswith(wanted)}
    if len(found) != 1:
        raise BadInput(
            f"{start!r} starts {len(found)} sessions"
            if found
            else f"there is no session {start!r}",
            hint=hint,
            code="ambiguous_session" if found else "unknown_session",
        )
    return found.pop()
