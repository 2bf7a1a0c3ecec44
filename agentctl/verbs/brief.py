"""A session in brief: what was said, whole, with one line for each tool call and each failure."""

import os

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.search.reader import Reader
from agentctl.verbs.event_rows import event_row, place_of
from agentctl.verbs.rows import EventRow

LINE_CHARS = 200
# Of a call's input, what says most about it, by the names that runtimes give it.
_TELLING = ("command", "cmd", "pattern", "query", "url", "description", "file_path", "filePath")


def is_in_brief(reader: Reader, event: Event) -> bool:
    if reader.lane(event) == "subagent":
        return False
    if event.kind == "message":
        return event.role != "system" or event.origin == "script"
    return event.is_error if event.kind == "tool_result" else event.kind != "thinking"


def shown_row(reader: Reader, event: Event, redacted: bool, brief: bool) -> EventRow:
    if not brief or event.kind == "message":
        return event_row(reader, event, redacted)
    parts = event.parts
    if event.kind == "tool_call":
        inside = os.path.join(reader.cwd(event) or "/", "")
        paths = [("", it.removeprefix(inside)) for it in reader.sessions.edited_paths(event)]
        telling = [part for name in (*_TELLING, "path") for part in parts if part[0] == name]
        parts = paths or [part for part in parts if telling and part[0] == telling[0][0]] or parts
        parts = [(key, text.removeprefix(inside)) for key, text in parts]
    # Before the cut, which could leave too little of a secret to know it by.
    whole = " ".join(redact(text, key) if redacted else text for key, text in parts[:LINE_CHARS])
    line = " ".join(whole[: LINE_CHARS * 20].split())
    text = line if len(line) <= LINE_CHARS else f"{line[: LINE_CHARS - 1]}…"
    return EventRow(**place_of(reader, event), text=text)
