"""A session in brief: what was said, whole, with one line for each tool call and each failure."""

import os
from itertools import takewhile

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.runtimes.speakers import unwrapped
from agentctl.search.reader import Reader
from agentctl.verbs.event_rows import event_row, place_of
from agentctl.verbs.rows import EventRow

LINE_CHARS = 200
# Of a call's input, what says most about it, by the names that runtimes give it.
_TELLING = (
    "command",
    "cmd",
    "pattern",
    "query",
    "url",
    "description",
    "file_path",
    "filePath",
    "path",
)


def is_in_brief(reader: Reader, event: Event) -> bool:
    if reader.lane(event) == "subagent":
        return False
    if event.kind == "message":
        return event.role != "system" or event.origin == "script"
    return event.is_error if event.kind == "tool_result" else event.kind != "thinking"


def shown_row(reader: Reader, event: Event, redacted: bool, brief: bool) -> EventRow:
    if not brief or event.kind == "message":
        row = event_row(reader, event, redacted)
        # Its output is left out, and without that it would pass for a prompt.
        row.text = "!" * (brief and event.origin == "shell") + row.text
        return row
    parts = event.parts
    if event.kind == "tool_call":
        inside = os.path.join(reader.cwd(event) or "/", "")
        paths = [("", it.removeprefix(inside)) for it in reader.sessions.edited_paths(event)]
        parts = [(key, text.removeprefix(inside)) for key, text in paths or _telling(parts)]
    # Before the cut, which could leave too little of a secret to know it by.
    whole = " ".join(redact(text, key) if redacted else text for key, text in parts[:LINE_CHARS])
    line = " ".join(unwrapped(whole)[: LINE_CHARS * 20].split())
    text = line if len(line) <= LINE_CHARS else f"{line[: LINE_CHARS - 1]}…"
    return EventRow(**place_of(reader, event), text=text)


def _telling(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    keys = [key for key, _ in parts]
    if not (name := next((it for it in _TELLING if it in keys), None)):
        return parts
    # In a list of arguments, an option's value stands under the option, and a secret as one.
    rest = parts[keys.index(name) :]
    return list(takewhile(lambda it: it[0] in (name, "password") or it[0].startswith("--"), rest))
