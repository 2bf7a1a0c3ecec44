"""Adding candidates. The journal holds them; the file in `~/.cache` is a copy for others."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.writes import append_lines
from agentctl.store.candidates import (
    Candidate,
    Noticed,
    candidates_path,
    noticed_log,
    read_candidates,
)


def add_candidates(home: Path, new: Sequence[Candidate], problems: Problems) -> None:
    """Also brings the journal and the copy into step, so call it with none to do only that.

    Adding a line that is already there changes nothing, so a review that was killed can be redone.
    """
    path = candidates_path(home)
    with locked(home, "candidates"):
        journaled = {
            _identity(entry.line): entry.line for entry in noticed_log(home).read(problems)
        }
        copied = {}
        with problems.reading(path):
            copied = {_identity(line): line for _, line in read_candidates(path, problems)}
        everything = {**copied, **{_identity(line): line for line in new}, **journaled}
        if unjournaled := [line for key, line in everything.items() if key not in journaled]:
            noticed_log(home).append(*(Noticed(line=line) for line in unjournaled))
        if uncopied := [line for key, line in everything.items() if key not in copied]:
            append_lines(path, b"".join(map(_as_line, uncopied)))


def _identity(line: Candidate) -> tuple[object, ...]:
    return line.id, line.session_id, line.anchor, line.status


def _as_line(line: Candidate) -> bytes:
    fields = {name: value for name, value in msgspec.to_builtins(line).items() if value is not None}
    return msgspec.json.encode(fields) + b"\n"
