"""One pass over a transcript, noting each moment that went badly, or well."""

import os
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.runtimes.shell import program_of, shell_command
from agentctl.search.history import EventKey, key_of
from agentctl.search.own_traces import is_own_prompt, recalls
from agentctl.search.reader import Reader
from agentctl.verbs.gaps import phrases
from agentctl.verbs.queries import GapKind
from agentctl.verbs.rows import Moment

SLOW_SECONDS = 120
# So many calls may lie between a failure and its fix.
CALLS_TO_A_FIX = 15

_SHOWN_CHARS = 120
# A long time in one of these was a wait, for a person's approval or on purpose.
_NEVER_SLOW = ("git", "sleep", "wait", "watch", "ls", "cat", "wc", "mkdir", "echo", "rm", "mv")
# They fail as a way of saying "no", or when a guess at a path was wrong.
_PROBES = ("grep", "rg", "test", "diff", "which", "ls", "cat", "head", "tail", "find", "cd", "wc")


class Signal(Struct, kw_only=True, gc=False):
    kind: GapKind
    runtime: str
    # The program or tool that it concerns.
    subject: str = ""
    text: str
    fix: str | None = None
    moment: Moment
    # Known only by where it stands, and not by its words.
    is_a_guess: bool = False


class _Failure(Struct):
    signal: Signal
    command: str
    # What has worked since, and how many calls have ended.
    steps: list[str]
    age: int = 0


def signals_in(reader: Reader, since: str) -> Iterator[tuple[EventKey, Signal]]:
    scan = _Scan(reader)
    for event in reader.events():
        if is_own_prompt(event):
            return
        scan.take(event)
    yield from (entry for entry in scan.found if entry[1].moment.timestamp >= since)


class _Scan:
    def __init__(self, reader: Reader) -> None:
        self.found: list[tuple[EventKey, Signal]] = []
        self._reader = reader
        self._calls: dict[str | None, Event] = {}
        self._unfixed: list[_Failure] = []
        self._correction: Signal | None = None
        self._request = ""
        self._has_worked = self._has_replied = self._was_refused = False

    def take(self, event: Event) -> None:
        if event.kind == "tool_call":
            self._calls[event.call_id] = event
            self._has_worked = self._has_replied = True
        elif event.kind == "tool_result":
            call = self._calls.pop(event.call_id, None)
            if call and not recalls(call, self._reader.sessions):
                self._result(call, event)
        elif event.kind != "message" or not event.parts:
            return
        elif event.role == "user" and not event.parts[0][1].startswith("<"):
            self._said(event, redact(event.parts[0][1]))
        elif event.role == "assistant" and not event.is_error:
            self._has_replied, text = True, event.parts[0][1]
            if phrases.admission_in(text) and (admission := phrases.admission_in(redact(text))):
                self._note("unknown", event, admission)

    def _said(self, event: Event, text: str) -> None:
        self._correction = None
        if self._has_replied and (said := phrases.correction_in(text)):
            self._correction = self._note("correction", event, said)
        elif self._was_refused and (said := phrases.steering_in(text)):
            self._correction = self._note("correction", event, said)
            self._correction.is_a_guess = True
        elif self._has_worked and self._request and (praise := phrases.praise_in(text)):
            self._note("win", event, praise, text=self._request)
        else:
            self._request, self._has_worked = _shown(text), False
        self._was_refused = False

    def _result(self, call: Event, result: Event) -> None:
        command = shell_command(call) or ""
        subject = redact((command and program_of(command)) or call.tool or "")[:_SHOWN_CHARS]
        for failure in self._unfixed:
            failure.age += 1
        self._unfixed = [each for each in self._unfixed if each.age <= CALLS_TO_A_FIX]
        if result.decision and not result.decision.allowed:
            self._refused(call, result, subject)
        elif result.is_error:
            self._reader.load_spill(result)
            if subject not in _PROBES and (fault := phrases.fault_in(_text_of(result))):
                self._unfixed.append(
                    _Failure(self._note("failure", result, fault, subject), command, [])
                )
        else:
            self._worked(call, command, subject)
            is_slow = command and _seconds(call, result) >= SLOW_SECONDS
            if is_slow and subject.split(" ")[0] not in _NEVER_SLOW:
                anchor = redact(command).strip().partition("\n")[0][:_SHOWN_CHARS]
                self._note("slow", call, anchor, subject, "takes minutes")

    def _refused(self, call: Event, result: Event, subject: str) -> None:
        assert result.decision
        text, cause = _text_of(result), result.decision.cause
        if cause == "user" and (reason := phrases.reason_in(text)):
            self._correction = self._note("correction", result, reason, subject)
        elif cause == "user":
            self._was_refused = True
        elif anchor := text.strip().partition("\n")[0][:_SHOWN_CHARS]:
            named, rule = self._reader.sessions.subject(call, text)
            subject = redact(named)[:_SHOWN_CHARS] if named else subject
            signal = self._note("refusal", result, anchor, subject, f"is refused ({cause})")
            signal.fix = f"allow {redact(rule)}" if rule and cause == "unattended" else None

    def _worked(self, call: Event, command: str, subject: str) -> None:
        self._was_refused = False
        if not (self._unfixed or self._correction):
            return
        step = None
        if paths := self._reader.sessions.edited_paths(call):
            step = f"edited {_shown(redact(os.path.basename(paths[0])))}"
        elif command and subject not in _PROBES:
            step = f"ran `{_shown(redact(command))}`"
        if self._correction and step:
            self._correction.fix, self._correction = step, None
        for failure in list(self._unfixed):
            if subject == failure.signal.subject or _is_respelt(failure, command):
                self._unfixed.remove(failure)
                steps = [*failure.steps, step if command != failure.command else None]
                # The same call again, with nothing done between, shows only a passing fault.
                failure.signal.fix = (
                    ", then ".join([*dict.fromkeys(filter(None, steps))][-2:]) or None
                )
            elif step:
                failure.steps.append(step)

    def _note(
        self, kind: GapKind, event: Event, anchor: str, subject: str = "", text: str = ""
    ) -> Signal:
        reader = self._reader
        moment = Moment(
            session_id=reader.session_id(event),
            event_id=event.id,
            timestamp=reader.timestamp(event),
            cwd=reader.cwd(event),
            anchor=anchor,
        )
        runtime = reader.transcript.runtime
        signal = Signal(
            kind=kind, runtime=runtime, subject=subject, text=text or anchor, moment=moment
        )
        self.found.append((key_of(event), signal))
        return signal


def _is_respelt(failure: _Failure, command: str) -> bool:
    """The same arguments, to another program: `python x.py`, then `uv run python x.py`."""
    arguments = failure.command.split()[1:]
    return bool(arguments) and failure.age <= 3 and command.split()[-len(arguments) :] == arguments


def _seconds(call: Event, result: Event) -> float:
    if not (call.timestamp and result.timestamp):
        return 0
    elapsed = datetime.fromisoformat(result.timestamp) - datetime.fromisoformat(call.timestamp)
    return elapsed.total_seconds()


def _text_of(result: Event) -> str:
    return "\n".join(redact(text, key) for key, text in result.parts)


def _shown(text: str) -> str:
    return " ".join(text[: _SHOWN_CHARS * 10].split())[:_SHOWN_CHARS]
