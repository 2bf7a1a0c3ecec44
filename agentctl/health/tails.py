"""What the ends of the newest transcripts show: a stuck session, a provider that refuses."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.signature import signature_of
from agentctl.core.times import from_epoch, horizon
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.providers import Refusal, failed_calls, refusal_in
from agentctl.runtimes.shell import writes_files
from agentctl.runtimes.transcripts import Sessions
from agentctl.search.history import History
from agentctl.search.reader import Reader

# The same call has failed in the same way so many times, in the session's last so many calls.
REPEATS, AMONG_CALLS = 5, 20
# After so many other calls, it has moved on.
MOVED_ON = 5
STUCK_SECONDS = 3600
# A rate limit lifts by itself. The others wait for a person.
LASTS: dict[Refusal, int] = {"rate_limit": 3600, "model": 3600, "credit": 86400, "login": 86400}
MAX_SESSIONS = 200
# For each account, of the sessions that were not read for being stuck.
_MAX_OLDER = 20
_LAST_EVENTS, _LAST_BYTES = 100, 2 * MIB
_LAST_WORDS = 40
# A subagent's edits are in a transcript of its own.
_DELEGATING = ("agent", "task", "delegate_task", "spawn_agent")


class Stuck(NamedTuple):
    runtime: str
    session_id: str
    call: str
    error: str
    times: int
    since: str


class Refused(NamedTuple):
    runtime: str
    cause: Refusal
    error: Event


class Tails:
    """Nothing in it is redacted."""

    def __init__(self, history: History) -> None:
        self.stuck: list[Stuck] = []
        self._now, self._horizon = time.time(), horizon()
        # By runtime and folder, the latest request that was answered or refused.
        self._latest: dict[tuple[str, Path], Event] = {}
        with history.problems.until_timeout():
            self._read(history)

    def refusals(self) -> Iterator[Refused]:
        for (runtime, _), event in self._latest.items():
            cause = _refusal_of(event)
            if cause and event.timestamp > from_epoch(self._now - LASTS[cause]):
                yield Refused(runtime, cause, event)

    def _read(self, history: History) -> None:
        oldest = self._now - max(LASTS.values())
        accounts: dict[tuple[str, Path], Home] = {}
        older, active = Counter[tuple[str, Path]](), 0
        for transcript in takewhile(lambda it: it.mtime > oldest, history.transcripts):
            folder = history.folder_of(transcript)
            account = transcript.runtime, RUNTIMES[transcript.runtime].root(folder)
            accounts[account] = folder
            is_active = transcript.mtime > self._now - STUCK_SECONDS
            active += is_active
            if not (may_be_stuck := is_active and active <= MAX_SESSIONS):
                known = self._latest.get(account)
                older[account] += 1
                is_settled = known and known.timestamp >= from_epoch(transcript.mtime)
                if is_settled or older[account] > _MAX_OLDER:
                    continue
            history.problems.check_deadline()
            events = history.read(transcript, _last_events) or []
            self._note_replies(account, events)
            stuck = may_be_stuck and _stuck(transcript.runtime, events, self._now)
            self.stuck += [stuck] if stuck else []
        for account, folder in accounts.items():
            apart = failed_calls(account[0], folder, history.problems)
            self._note_replies(account, sorted(apart, key=lambda it: it.timestamp))
        if active > MAX_SESSIONS:
            history.problems.warn(
                "many_sessions",
                f"{active:,} transcripts changed in the last hour; only the latest "
                f"{MAX_SESSIONS} were checked for a failure that repeats",
            )

    def _note_replies(self, account: tuple[str, Path], events: Sequence[Event]) -> None:
        for event in reversed(events):
            is_reply = event.role == "assistant" and event.timestamp < self._horizon
            if is_reply and (not event.is_error or _refusal_of(event)):
                known = self._latest.setdefault(account, event)
                self._latest[account] = max(known, event, key=lambda it: it.timestamp)
                return


def text_of(event: Event) -> str:
    return "\n".join(text for _, text in event.parts)


def _refusal_of(event: Event) -> Refusal | None:
    return refusal_in(text_of(event)) if event.is_error else None


def _last_events(reader: Reader) -> list[Event]:
    events = reader.last_events(_LAST_EVENTS, _LAST_BYTES)[0]
    for event in events:
        event.timestamp, event.session_id = reader.timestamp(event), reader.session_id(event)
    return events


def _stuck(runtime: str, events: Sequence[Event], now: float) -> Stuck | None:
    if sum(it.is_error and it.kind == "tool_result" for it in events) < REPEATS:
        return None
    sessions = RUNTIMES[runtime].sessions
    repeats: dict[tuple[str, ...], list[Event]] = defaultdict(list)
    places: dict[str, int] = {}
    done = _calls_with_results(_since_news(events))[-AMONG_CALLS:]
    for place, (call, result) in enumerate(done):
        what = _what(sessions, call)
        if result.is_error:
            repeats[what, *_sameness(_error_of(result))].append(result)
            places[result.id] = place
        else:
            # Trying again after an edit is ordinary work.
            is_edit = _may_have_edited(sessions, call)
            for key in [key for key in repeats if is_edit or key[0] == what]:
                del repeats[key]
    spoke = max((it.timestamp for it in events if it.role == "user"), default="")
    lately = max(spoke, from_epoch(now - STUCK_SECONDS))
    for (what, *_), results in repeats.items():
        last = results[-1]
        is_current = last.timestamp >= lately and len(done) - places[last.id] <= MOVED_ON
        if len(results) >= REPEATS and is_current:
            error = _error_of(last)
            return Stuck(runtime, last.session_id, what, error, len(results), results[0].timestamp)
    return None


def _since_news(events: Sequence[Event]) -> Sequence[Event]:
    """A person may have changed something too. A loop's prompt is the same each time."""
    firsts: dict[str, int] = {}
    for place, event in enumerate(events):
        if event.role == "user" and event.origin != "script":
            firsts.setdefault(text_of(event), place)
    return events[max(firsts.values(), default=0) :]


def _may_have_edited(sessions: Sessions, call: Event) -> bool:
    if sessions.edited_paths(call) or (call.tool or "").lower() in _DELEGATING:
        return True
    return any(map(writes_files, sessions.commands(call)))


def _calls_with_results(events: Sequence[Event]) -> list[tuple[Event, Event]]:
    calls, done = {}, []
    for event in events:
        if event.kind == "tool_call":
            calls[event.call_id] = event
        elif event.kind == "tool_result" and (call := calls.pop(event.call_id, None)):
            done.append((call, event))
    return done


def _what(sessions: Sessions, call: Event) -> str:
    """A command without its description, which a model words anew each time."""
    return "; ".join(sessions.commands(call)) or f"{call.tool} {text_of(call)}"


def _error_of(result: Event) -> str:
    """Without the warning that Hermes adds once it sees a loop."""
    return text_of(result).partition("[Tool loop ")[0]


def _sameness(error: str) -> tuple[str, str]:
    """By both ends, since a test run always begins alike."""
    return signature_of(error), signature_of(" ".join(error[-4000:].split()[-_LAST_WORDS:]))
