"""How a runtime offers its sessions."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.events import Event, Lane
from agentctl.core.home import Home
from agentctl.core.jsonl import salvage
from agentctl.core.problems import UNKNOWN_FORMAT, Problems
from agentctl.core.times import recorded_time

T = TypeVar("T")

# The ending of a JSON Lines file that is compressed.
COMPRESSED = ".zst"
# A last line with no newline is taken to be on its way for this long, and damaged after that.
STILL_WRITING_SECONDS = 300
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_PACKED = tuple(f".jsonl.{it}" for it in ("gz", "zst", "zstd", "xz", "bz2", "lz4", "br", "zip"))


class Transcript(Struct, gc=False):
    """One session's records: a JSON Lines file or, with a `key`, what a `Conversation` reads."""

    runtime: str
    path: str
    mtime: float
    size: int
    # Empty where only the records say.
    session_id: str
    is_subagent: bool = False
    has_side_files: bool = False
    # The session's name inside the file. In a file of many sessions, `mtime` is this one's last
    # change, and `size` may be an estimate.
    key: str | None = None
    # Where no record says.
    cwd: str | None = None


class Stamp(NamedTuple):
    """What one record, of any type, says of its session."""

    timestamp: str = ""
    session_id: str = ""
    cwd: str | None = None
    lane: Lane | None = None


class SkillUse(NamedTuple):
    """A skill, by the name that it was called by or the path that it was read at."""

    name: str | None = None
    path: str | None = None


# The records of a JSON Lines transcript that hold one of these markers, in order.
Marked = Callable[[Sequence[str]], Iterator[dict[str, object]]]


class Sessions(Protocol):
    # Markers are bytes of which a line must hold one, if it is to be of that sort. A runtime that
    # records no decisions has none for refusals.
    REFUSAL_MARKERS: tuple[str, ...] = ()
    APPROVAL_MARKERS: tuple[str, ...] = ()
    # Of the results to which its current version always adds a decision, and its old ones none.
    DECIDED_MARKERS: tuple[str, ...] = ()
    # Tools that ask a person something, whose answer is recorded as an approval.
    QUESTIONS: tuple[str, ...] = ()
    SKILL_MARKERS: tuple[str, ...]
    EDIT_MARKERS: tuple[str, ...]
    SPILL_MARKER: str = ""
    # Whether what came of a call is recorded.
    HAS_RESULTS: bool = True
    # Whether a message may later read otherwise. If not, it can only grow.
    REWRITES_MESSAGES: bool = False
    # The tools of which `does_the_work_of` may be true.
    STAND_INS: tuple[str, ...] = ()

    @abstractmethod
    def transcripts(self, home: Home, problems: Problems) -> Iterator[Transcript]: ...

    def of_others(self, home: Home, problems: Problems) -> set[str]:
        """The sessions that are not the owner's alone. `home.is_owners_only` leaves them out."""
        return set()

    def name_beside(self, transcript: Transcript, session_id: str, problems: Problems) -> str:
        """The session's name, where the runtime keeps that in a file other than the transcript."""
        return ""

    def name_within(self, marked: Marked) -> str | None:
        """What the person called the session last, or else what the runtime did."""
        return None

    def last_time(self, transcript: Transcript) -> str:
        """Of a transcript with a `key`, where its records know better than its `mtime`."""
        return ""

    def spill_path(self, home: Home, transcript: Transcript, named: str) -> str | None:
        """Where a side file is, or None when the record names a place that is not for them."""
        return None

    @abstractmethod
    def skill_uses(self, event: Event) -> list[SkillUse]: ...

    def commands(self, call: Event) -> list[str]:
        """The lines that a call has a shell run."""
        line = argument(call, "command")
        return [line] if line else []

    @abstractmethod
    def edited_paths(self, call: Event) -> list[str]: ...

    def is_of_a_server(self, tool: str) -> bool:
        """Whether it is an MCP server's, in a runtime that does not put `mcp` in such a name."""
        return False

    def does_the_work_of(self, kind: str, call: Event) -> bool:
        """Whether a shell or a script stands in for a tool of this kind."""
        return False

    def subject(self, call: Event, refusal: str = "") -> str | None:
        """A call's command, path or domain. `refusal`, its result, may name the refused part."""
        return None


class LineSessions(Sessions, Protocol):
    """What a runtime adds for its transcripts that have no `key`."""

    # After the record that has the folder. Some early record's stamp must then have a lane.
    NAMES_LANE_LATE: bool = False

    @abstractmethod
    def events(self, line: bytes) -> Sequence[Event]:
        """Nothing for an unknown record: runtimes add types without notice. Raises DecodeError."""

    @abstractmethod
    def stamp(self, line: bytes) -> Stamp: ...


class Lines(Protocol):
    def __call__(
        self, markers: tuple[str, ...] | None = None, path: str | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """The lines of this transcript, or of the one at `path`, with their offsets: those that
        hold one of the markers, which are `LINK_MARKERS` unless given. `()` gives every line."""


# Completes an event. It may return others, or none, to stand in its place.
Link = Callable[[Event], Sequence[Event] | None]


class LinkedSessions(LineSessions, Protocol):
    """What a runtime adds if a line's events need something that an earlier line says."""

    LINK_MARKERS: tuple[str, ...]

    @abstractmethod
    def linker(self, transcript: Transcript, lines: Lines) -> Link: ...


# Given pieces of records as they are stored, the places in the list of those that may be wanted.
Sieve = Callable[[Sequence[bytes]], Iterable[int]]


class Conversation(Protocol):
    """One session of a database or of a whole-file format. Any method may raise Unreadable."""

    def head(self) -> Stamp: ...

    def records(self) -> Iterator[bytes]:
        """As they are stored, with what no event shows."""

    def size(self) -> int: ...

    def name(self) -> str | None:
        return None

    def events(self, sieve: Sieve | None = None, last: int | None = None) -> Iterator[Event]:
        """In order, with rising offsets. It may leave out the records that the sieve drops, and
        those before the `last` so many. A copy of an event has the original's id and time."""


def jsonl_files(
    entries: Iterable[os.DirEntry[str]], problems: Problems
) -> Iterator[tuple[str, str, float, int]]:
    """The path, stem, mtime and size of each entry that is named like a transcript."""
    for entry in entries:
        if entry.name.endswith(".jsonl"):
            try:
                status = entry.stat()
            except OSError as error:
                problems.cannot_read(entry.path, error)
            else:
                yield entry.path, entry.name[:-6], status.st_mtime, status.st_size
        else:
            warn_if_packed(entry, problems)


def warn_if_packed(entry: os.DirEntry[str], problems: Problems) -> None:
    """For a file that the runtime's reader passes over."""
    if entry.name.endswith(_PACKED) and not os.path.exists(entry.path.rpartition(".")[0]):
        problems.warn(UNKNOWN_FORMAT, f"not read: {entry.path} is compressed; unpack it there")


def whole_records(
    lines: Iterable[tuple[int, bytes]], decode: Callable[[bytes], T]
) -> Iterator[tuple[int, T]]:
    """For a link's look at other lines. Their damage is reported when they are read in turn."""
    for offset, line in lines:
        try:
            yield offset, decode(line)
        except UNDECODABLE:
            for record in salvage(line).records:
                with suppress(*UNDECODABLE):
                    yield offset, decode(record)


def typed_in(result: Event, text: str, number: int = 0) -> Event:
    """A person's answer, out of the result of the tool that asked them."""
    said = replace(result, role="user", kind="message", parts=[("", text)], tool=None, call_id=None)
    said.id, said.origin = f"{result.id}.{number}", "answer"
    return said


def time_of(value: object) -> str:
    if type(value) is str and len(value) == 24 and value[10::13] == "TZ" and value[4] == "-":
        try:
            datetime.fromisoformat(value)
        except ValueError:
            return ""
        return value
    return recorded_time(value) or ""


def blank_unknown_blocks(line: bytes, known: Sequence[str]) -> bytes:
    """A new kind of block may use a field's name for anything, and must not cost its neighbours."""
    record = msgspec.json.decode(line)
    message = record.get("message")
    if isinstance(message, dict) and isinstance(blocks := message.get("content"), list):
        for index, block in enumerate(blocks):
            if isinstance(block, str):
                blocks[index] = {"type": "text", "text": block}
            elif not (isinstance(block, dict) and block.get("type") in known):
                blocks[index] = {}
    return msgspec.json.encode(record)


def content_id(record: bytes) -> str:
    """An id for a record that has none. It is the same in a copy, wherever that lies."""
    return f"{crc32(record.strip()):08x}"


def argument(call: Event, name: str) -> str | None:
    value = call.input.get(name) if isinstance(call.input, dict) else None
    return value if isinstance(value, str) else None
