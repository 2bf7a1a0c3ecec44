"""Cursor's older transcripts: text under `user:` and `assistant:`, with bracketed marks."""

import re
from collections.abc import Iterator
from functools import cached_property

from agentctl.core.events import Event
from agentctl.core.files import MIB, read_text
from agentctl.runtimes.cursor.records import call, event_id, prompt, said, time_in
from agentctl.runtimes.transcripts import Sieve, Stamp, Transcript

MAX_BYTES = 64 * MIB

_TURN = re.compile(r"^(user|assistant|A):[ \t]*$", re.MULTILINE)
_MARK = re.compile(r"^\[(Thinking|Tool call|Tool result)\] ?", re.MULTILINE)
_ARGUMENT = re.compile(r"^  (\w+): ?", re.MULTILINE)


class PlainText:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    @cached_property
    def _turns(self) -> list[tuple[str, str]]:
        _, *pieces = _TURN.split(read_text(self._transcript.path, MAX_BYTES))
        return list(zip(pieces[::2], pieces[1::2], strict=True))

    def head(self) -> Stamp:
        times = (time_in(text) for speaker, text in self._turns if speaker == "user")
        return Stamp(next(filter(None, times), ""), cwd=self._transcript.cwd)

    def size(self) -> int:
        return self._transcript.size

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        timestamp = ""
        for number, (speaker, text) in enumerate(self._turns):
            timestamp = (speaker == "user" and time_in(text)) or timestamp
            for index, event in enumerate(prompt(text) if speaker == "user" else _reply(text)):
                event.id = event_id(self._transcript, number, str(index))
                event.offset, event.timestamp = number, timestamp
                yield event


def _reply(text: str) -> Iterator[Event]:
    opening, *pieces = _MARK.split(text)
    yield from said("assistant", opening)
    for mark, body in zip(pieces[::2], pieces[1::2], strict=True):
        # Nothing marks where a thought or a result ends, and what the agent says begins.
        tool, _, rest = body.partition("\n")
        if mark == "Tool call":
            _, *fields = _ARGUMENT.split(rest)
            arguments = dict(zip(fields[::2], map(str.strip, fields[1::2]), strict=True))
            yield call(tool.strip(), arguments or rest.strip())
        elif mark == "Tool result" and rest.strip():
            parts = [("", rest.strip())]
            yield Event(id="", role="tool", kind="tool_result", parts=parts, tool=tool.strip())
        elif mark == "Thinking" and body.strip():
            yield Event(id="", role="assistant", kind="thinking", parts=[("", body.strip())])
