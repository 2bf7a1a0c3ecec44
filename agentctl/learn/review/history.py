"""The person's turns that no review has read: finding them, batching them, and what is shown."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import TimedOut
from agentctl.core.events import Event
from agentctl.core.projects import project_of
from agentctl.learn.learner import Learner
from agentctl.learn.review.asking import MAX_FILES, Source
from agentctl.learn.review.excerpt import TURN_CHARS, file_names, for_model, redacted
from agentctl.learn.review.unreviewed import is_persons, told_apart
from agentctl.runtimes import RUNTIMES, awaits_apply
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import EventKey, History
from agentctl.search.own_traces import is_own_prompt
from agentctl.search.reader import Reader
from agentctl.store.journal.reviews import mark_of, review_log

# As much as a model of 2B parameters can judge at once.
BATCH_TURNS = 10
BATCH_CHARS = 3000
# For a history that one night's calls would not cover otherwise. A hook's review is as large.
LARGE_BATCH_TURNS = 20
LARGE_BATCH_CHARS = 10_000
# Of what the agent had just done.
SAID_CHARS = 160
DID_CHARS = 80
# Of each end of a turn, kept to look for anchors in.
_KEPT_CHARS = 10_000


class Turn(NamedTuple):
    """Without its words, so that years of them fit in memory."""

    said_at: str
    mark: str
    # Its place in the history's transcripts.
    transcript: int
    session_id: str
    started_in: str | None
    chars: int


class Told(NamedTuple):
    source: Source
    for_model: list[dict[str, str]]


def history_since(learner: Learner, since: str, seconds: float) -> History:
    """On a clock of its own. It has no runtime whose model agentctl cannot call."""
    problems = learner.problems.aside()
    problems.restart_clock(seconds)
    hidden = learner.excluded_sessions()
    screened = replace(learner.home, hidden_sessions=hidden, narrowing=learner.narrowing)
    history = History(screened, problems, since)
    has_command = bool(learner.settings.model_command)
    uncalled = [n for n, it in RUNTIMES.items() if not it.has_calls or awaits_apply(it, screened)]
    history.transcripts = [
        it
        for it in history.transcripts
        if not it.is_subagent and (has_command or it.runtime not in uncalled)
    ]
    return history


def unread_turns(
    learner: Learner, history: History, since: str
) -> tuple[list[Turn], list[Transcript]]:
    """Oldest first, and the transcripts that there was no time to search."""
    found, unsearched = _search(history, since)
    barred = learner.barred_sessions() if found else set()
    unread = {turn.mark: turn for turn in found if turn.session_id not in barred}
    for review in review_log(learner.home.path).read(learner.problems) if unread else ():
        for mark in review.events:
            unread.pop(mark, None)
    return sorted(unread.values(), key=lambda turn: turn.said_at), unsearched


def _search(history: History, since: str) -> tuple[list[Turn], list[Transcript]]:
    begun: list[int] = []
    found: list[tuple[Transcript, EventKey, Turn]] = []

    def begin(transcript: Transcript) -> bool:
        begun.append(history.number_of(transcript))
        return False

    def visit(reader: Reader) -> None:
        found.extend((reader.transcript, *it) for it in _turns_in(history, since, reader))

    parts = history.scan((begun, found), visit, begin)
    unsearched = []
    if any(it.code == TimedOut.code for it in history.problems.errors):
        # Each process may have been stopped in its last one.
        searched = {number for numbers, _ in parts for number in numbers[:-1]}
        unsearched = [it for n, it in enumerate(history.transcripts) if n not in searched]
    return history.originals(it for _, part in parts for it in part), unsearched


def batches_of(history: History, turns: Iterable[Turn], large: bool = False) -> list[list[Turn]]:
    """Each is of one account and one project. They are in the order of their first turns."""
    most_turns = LARGE_BATCH_TURNS if large else BATCH_TURNS
    most_chars = LARGE_BATCH_CHARS if large else BATCH_CHARS
    project = cache(lambda folder: project_of(folder) if folder else None)
    batches: list[list[Turn]] = []
    filling: dict[tuple[str, Path | None, Path | None], list[Turn]] = {}
    for turn in turns:
        transcript = history.transcripts[turn.transcript]
        account = history.folder_of(transcript).runtime_home
        batch = filling.get(key := (transcript.runtime, account, project(turn.started_in)), [])
        chars = turn.chars + sum(it.chars for it in batch)
        if not 0 < len(batch) < most_turns or chars > most_chars:
            batches.append(batch := [])
            filling[key] = batch
        batch.append(turn)
    return batches


def tell(history: History, batches: Sequence[Sequence[Turn]]) -> dict[str, Told]:
    """By mark. Each transcript is read once, and one that has gone gives nothing."""
    wanted: defaultdict[int, dict[str, Turn]] = defaultdict(dict)
    for turn in chain.from_iterable(batches):
        wanted[turn.transcript][turn.mark] = turn
    told: dict[str, Told] = {}
    with history.problems.until_timeout():
        for number, turns in wanted.items():
            told |= history.read(history.transcripts[number], partial(_told, turns)) or {}
    return told


def _turns_in(history: History, since: str, reader: Reader) -> list[tuple[EventKey, Turn]]:
    turns: list[tuple[EventKey, Turn]] = []
    number, has_begun = history.number_of(reader.transcript), False
    for event in reader.events():
        if is_own_prompt(event):
            return []
        has_begun |= event.role == "assistant"
        if event.role != "user":
            continue
        event.lane, said_at = reader.lane(event), reader.timestamp(event)
        if history.home.narrowing.is_late(said_at):
            continue
        # Programs start headless sessions by the hundred. Only a reply to the agent is a person's.
        if is_persons(event) and said_at >= since and (has_begun or event.lane != "headless"):
            chars = min(TURN_CHARS, sum(len(text) for _, text in event.parts))
            session, folder = reader.session_id(event), reader.head().cwd or event.cwd
            turn = Turn(said_at, mark_of(said_at, event.id), number, session, folder, chars)
            turns.append(((said_at, event.id), turn))
    return turns


def _told(turns: dict[str, Turn], reader: Reader) -> dict[str, Told]:
    told: dict[str, Told] = {}
    lately = _Lately(reader)
    for event, is_recalled in told_apart(reader.events(), reader.sessions):
        if not is_persons(event):
            lately.add(event, is_recalled)
            continue
        if turn := turns.get(mark_of(reader.timestamp(event), event.id)):
            texts = redacted(event)
            source = Source(
                mark=turn.mark,
                session_id=turn.session_id,
                said_at=turn.said_at,
                started_in=turn.started_in,
                is_persons=True,
                texts=[end for text in texts for end in _ends_of(text)],
                files=file_names((path for _, path in lately.edits), turn.started_in),
            )
            told[turn.mark] = Told(source, [*lately.shown(), for_model(event, texts, TURN_CHARS)])
            if len(told) == len(turns):
                break
        lately = _Lately(reader)
    return told


def _ends_of(text: str) -> list[str]:
    return [text] if len(text) <= 2 * _KEPT_CHARS else [text[:_KEPT_CHARS], text[-_KEPT_CHARS:]]


class _Lately:
    """What the agent did since the person last spoke: its last call, and its last words."""

    def __init__(self, reader: Reader) -> None:
        self._sessions = reader.sessions
        self._call: Event | None = None
        self._failure: Event | None = None
        self._words: Event | None = None
        self.edits: deque[tuple[str | None, str]] = deque(maxlen=MAX_FILES)

    def add(self, event: Event, is_recalled: bool) -> None:
        if is_recalled:
            return
        if event.kind == "tool_call":
            self._call, self._failure = event, None
            self.edits += ((event.call_id, path) for path in self._sessions.edited_paths(event))
        elif event.is_error:
            self._failure = event
            self.edits = deque((it for it in self.edits if it[0] != event.call_id), MAX_FILES)
        elif (event.role, event.kind) == ("assistant", "message"):
            self._words = event

    def shown(self) -> Iterator[dict[str, str]]:
        widths = (self._call, DID_CHARS), (self._failure, DID_CHARS), (self._words, SAID_CHARS)
        for event, width in sorted(widths, key=lambda it: it[0].offset if it[0] else 0):
            if event:
                yield for_model(event, redacted(event), width)
