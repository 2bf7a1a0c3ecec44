"""`sessions list`."""

import os
import re
from collections import defaultdict

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.runtimes.resuming import resume_of
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History
from agentctl.search.reader import Reader
from agentctl.search.session_jobs import SessionJobs
from agentctl.verbs.queries import ListSessions
from agentctl.verbs.rows import SessionRow

TITLE_CHARS = 120
_FIRST_PROMPT_WITHIN_BYTES = 2 << 20


def run(home: Home, query: ListSessions, problems: Problems) -> list[SessionRow]:
    # Not narrowed by time: a session's row counts all its subagents, whenever they ran.
    history = History(replace(home, narrowing=replace(home.narrowing, until=None)), problems)
    history.transcripts = [each for each in history.transcripts if not _is_empty(each)]
    files: list[SessionRow] = []
    parts = history.scan(files, lambda reader: files.append(_describe(reader, query)))
    sessions: dict[tuple[str, str], list[SessionRow]] = defaultdict(list)
    for part in parts:
        for row in part:
            sessions[row.runtime, row.session_id].append(row)
    rows = [
        row
        for row in map(_merged, sessions.values())
        if row.timestamp >= (query.since or "")
        and not home.narrowing.is_late(row.started)
        and query.lane in (None, row.lane)
    ]
    # A name may be anywhere in a file, so only the rows that the limit lets through get one.
    rows.sort(key=lambda row: (row.timestamp, row.path), reverse=True)
    _name(history, rows[: query.limit + 1] if query.limit else rows, query.redact)
    jobs = SessionJobs(home, problems)
    for row in rows:
        job = jobs.of(row.runtime, row.session_id)
        row.job = redact(job) if job and query.redact else job
    return rows


def _name(history: History, rows: list[SessionRow], redacted: bool) -> None:
    by_place = {(row.path, row.session_id): row for row in rows}
    paths = {row.path for row in rows}
    history.transcripts = [it for it in history.transcripts if it.path in paths]
    names: dict[tuple[str, str], str] = {}

    def visit(reader: Reader) -> None:
        place = reader.path, reader.transcript.session_id or reader.head().session_id
        if place in by_place and not reader.is_subagent() and (name := reader.name()):
            names[place] = " ".join((redact(name) if redacted else name).split())[:TITLE_CHARS]

    for part in history.scan(names, visit):
        for place, name in part.items():
            by_place[place].title = name or by_place[place].title


def _is_empty(transcript: Transcript) -> bool:
    # A FIFO has no size either, but is to be reported.
    return not transcript.size and os.path.isfile(transcript.path)


def _describe(reader: Reader, query: ListSessions) -> SessionRow:
    head, transcript = reader.head(), reader.transcript
    resume = None if reader.is_subagent() else resume_of(reader.home, transcript, head.session_id)
    return SessionRow(
        agent=reader.home.agent,
        runtime=transcript.runtime,
        session_id=head.session_id,
        lane=reader.lane(),
        cwd=head.cwd,
        path=reader.path,
        started=head.timestamp,
        timestamp=max(head.timestamp, reader.last_time()),
        title=None if reader.is_subagent() else _title(reader, query.redact),
        subagents=int(reader.is_subagent()),
        size=reader.bytes_stored(),
        resume=str(resume) if resume else None,
    )


def _title(reader: Reader, redacted: bool) -> str | None:
    """The first prompt; a typed command such as /clear only when there is no other."""
    command = None
    for event in reader.events():
        if event.offset > _FIRST_PROMPT_WITHIN_BYTES:
            break
        if event.role == "user" or event.origin == "script":
            text = event.parts[0][1]
            text = (redact(text) if redacted else text)[: TITLE_CHARS * 20]
            if not re.match(r"<[a-z]+-[a-z]+>", text):
                return " ".join(text.split())[:TITLE_CHARS]
            command = command or " ".join(re.sub(r"</?[a-z-]+>", " ", text).split())[:TITLE_CHARS]
    return command


def _merged(files: list[SessionRow]) -> SessionRow:
    main = min(files, key=lambda row: (row.subagents, row.started, row.path))
    main.timestamp = max(row.timestamp for row in files)
    main.subagents = sum(row.subagents for row in files)
    main.size = sum(row.size for row in files)
    return main
