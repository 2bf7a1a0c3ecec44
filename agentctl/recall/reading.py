"""From a home's transcripts to messages. Nothing else in recall knows how sessions are kept."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.events import Event
from agentctl.core.jsonl import valid_utf8
from agentctl.core.redaction import redact
from agentctl.recall.messages import Message
from agentctl.recall.sqlite import Bookmark
from agentctl.recall.words import indexed_terms
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History, key_of
from agentctl.search.line_reader import LineReader
from agentctl.search.own_traces import is_own_prompt, recalls
from agentctl.search.reader import Reader

# A longer text keeps its two ends, which is where a log has its command and its failure.
MAX_SAID_CHARS = 100_000
MAX_TOOL_CHARS = 8000

_CUT = "\n[…]\n"
# People look for what was asked and concluded more than for the output in between.
_WEIGHTS = {"message": 1.0, "summary": 0.8, "thinking": 0.7, "tool_call": 0.6, "tool_result": 0.5}
_WEIGHT_OF_INJECTED = 0.3
_CHARS_AT_HALF_WEIGHT = 4000
_CHARS_AT_ONCE = 100_000
_CHARS_OF_A_ROW = 200

# Its tool, and whether it searches earlier sessions.
_Call = tuple[str | None, bool]


class Batch(NamedTuple):
    # Each message with its terms.
    entries: list[tuple[Message, str]]
    # Where to go on from, once they are stored.
    bookmark: Bookmark | None
    has_unknown_format: bool = False


def in_order_of_age(history: History, transcripts: Sequence[Transcript]) -> list[Transcript]:
    """History that a fork copied belongs to the session that is read first."""
    return sorted(transcripts, key=history.age) if len(transcripts) > 1 else list(transcripts)


def read_on(reader: Reader, bookmark: Bookmark | None, version: str) -> Iterator[Batch]:
    """The messages from the bookmark on. The last batch's bookmark has the `version`."""
    session_id = _storable(reader.head().session_id)
    calls: dict[str | None, _Call] = {}
    messages: list[Message] = []
    chars, reached = 0, None

    def batch() -> Batch:
        entries = [(message, indexed_terms(message.text)) for message in messages]
        return Batch(entries, reached and Bookmark("", session_id, *reached))

    try:
        for event in _events_from(reader, bookmark):
            if is_own_prompt(event):
                break
            key = _key(event)
            if not _is_echo(reader, event, calls) and (message := _message(reader, event, key)):
                messages.append(message)
                chars += len(message.text) + _CHARS_OF_A_ROW
            reached = event.offset, key
            if chars > _CHARS_AT_ONCE:
                yield batch()
                messages, chars = [], 0
    except (OSError, AgentctlError):
        yield batch()
        raise
    entries, mark, _ = batch()
    if reader.has_unknown_format:
        # With no bookmark, each update names it again, and a later release reads it.
        yield Batch(entries, None, has_unknown_format=True)
    else:
        yield Batch(entries, (mark or bookmark or Bookmark("", ""))._replace(version=version))


def is_intact(message: Message) -> bool:
    return message.digest == _hash(message.text)


def redacted_anew(message: Message) -> Message:
    text = redact(message.text)
    return message._replace(text=text, digest=_hash(text))


def _events_from(reader: Reader, bookmark: Bookmark | None) -> Iterator[Event]:
    """The last event is read again. If it has moved, or is a row that may change, so are all."""
    start = bookmark.offset if bookmark else 0
    if bookmark and isinstance(reader, LineReader) and reader.line_start_from(start) == start:
        on_that_line = reader.events(start=start, end=reader.line_start_from(start + 1))
        if bookmark.key in map(_key, list(on_that_line)):
            return reader.events(start=start)
    return reader.events()


def _is_echo(reader: Reader, event: Event, calls: dict[str | None, _Call]) -> bool:
    """A search of earlier sessions repeats them, the forgotten ones too. Names a result's tool."""
    if event.kind == "tool_call":
        is_echo = recalls(event, reader.sessions)
        calls[event.call_id] = (event.tool, is_echo)
        return is_echo
    if event.kind != "tool_result":
        return False
    if event.call_id in calls:
        tool, is_echo = calls.pop(event.call_id)
    elif call := reader.partner(event):
        tool, is_echo = call.tool, recalls(call, reader.sessions)
    else:
        return False
    if event.tool is None and event.call_id:
        event.tool = tool
    return is_echo


def _message(reader: Reader, event: Event, key: int) -> Message | None:
    reader.load_spill(event)
    text = "\n".join([redact(text, name) for name, text in event.parts])
    most = MAX_TOOL_CHARS if event.kind in ("tool_call", "tool_result") else MAX_SAID_CHARS
    if len(text) > most:
        text = text[: most // 2] + _CUT + text[-most // 2 :]
    if not (text := _storable(text.strip())):
        return None
    is_injected = event.role == "system" and event.kind == "message"
    weight = _WEIGHT_OF_INJECTED if is_injected else _WEIGHTS[event.kind]
    cwd, tool = reader.cwd(event), event.tool
    return Message(
        key=key,
        digest=_hash(text),
        weight=round(weight / (1 + len(text) / _CHARS_AT_HALF_WEIGHT), 4),
        timestamp=reader.timestamp(event),
        session_id=_storable(reader.session_id(event)),
        role=event.role,
        kind=event.kind,
        runtime=reader.transcript.runtime,
        event_id=_storable(event.id),
        lane=reader.lane(event),
        cwd=cwd and _storable(cwd),
        path=_storable(reader.path),
        line=reader.line_number(event.offset),
        tool=tool and _storable(tool),
        is_error=event.is_error,
        text=text,
    )


def _key(event: Event) -> int:
    return _hash(" ".join(key_of(event)))


def _hash(text: str) -> int:
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _storable(text: str) -> str:
    """PostgreSQL's text holds no NUL, and neither store takes half an emoji."""
    return (text if text.isascii() else valid_utf8(text).decode()).replace("\0", " ")
