"""One pass over a transcript, noting each moment that went badly, or well."""

import os
import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.runtimes.shell import shell_command
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import EventKey, key_of
from agentctl.search.own_traces import is_own_prompt, recalls
from agentctl.search.reader import Reader
from agentctl.verbs.gaps import phrases
from agentctl.verbs.gaps.programs import Program, culprit, main_program, programs_in
from agentctl.verbs.gaps.waits import Stopwatch
from agentctl.verbs.queries import GapKind
from agentctl.verbs.rows import Moment

SLOW_SECONDS = 120
# So many calls may lie between a failure and its fix.
CALLS_TO_A_FIX = 15

_SHOWN_CHARS = 120
# A long time in one of these was a wait for a person, and in one of the next a wait on purpose.
_NEVER_SLOW = ("git", "ls", "cat", "wc", "mkdir", "echo", "rm", "mv")
_WAITS = ("sleep", "wait", "watch", "read")


# Not `kw_only`, which would double the time to send one between processes.
class Signal(Struct, gc=False):
    kind: GapKind
    runtime: str
    # The program or tool that it concerns.
    subject: str
    text: str
    moment: Moment
    fix: str | None = None
    # Known only by where it stands, and not by its words.
    is_a_guess: bool = False
    # Set while a rule that allows the call is yet to be looked for.
    refused_in: tuple[Transcript, EventKey] | None = None


class _Failure(Struct):
    signal: Signal
    command: str
    program: Program
    # What has worked since, and how many calls have ended.
    steps: list[str]
    age: int = 0


# Is given each turn of the person's, with its redacted words.
Listener = Callable[[Event, str], object]


def signals_in(
    reader: Reader, since: str, listener: Listener | None = None
) -> Iterator[tuple[EventKey, Signal]]:
    scan = _Scan(reader, listener)
    for event in reader.events():
        if is_own_prompt(event):
            return
        scan.take(event)
    yield from (entry for entry in scan.found if entry[1].moment.timestamp >= since)


class _Scan:
    def __init__(self, reader: Reader, listener: Listener | None) -> None:
        self.found: list[tuple[EventKey, Signal]] = []
        self._reader, self._listener = reader, listener
        self._calls: dict[str | None, Event] = {}
        self._stopwatch = Stopwatch(reader)
        self._unfixed: list[_Failure] = []
        self._correction: Signal | None = None
        self._request = self._refused_subject = ""
        self._has_worked = self._has_replied = self._was_refused = False

    def take(self, event: Event) -> None:
        if event.kind == "tool_call":
            self._calls[event.call_id] = event
            self._has_worked = self._has_replied = True
        elif event.kind == "tool_result":
            call = self._calls.pop(event.call_id, None)
            self._stopwatch.take(event, call)
            if call:
                self._result(call, event)
        elif event.decision:
            self._stopwatch.take(event, None)
        elif event.kind != "message" or not event.parts:
            return
        elif event.role == "user":
            if words := _words_of(event.parts[0][1]):
                self._said(event, redact(words))
        elif event.role == "assistant" and not event.is_error:
            self._has_replied, text = True, event.parts[0][1]
            if phrases.admission_in(text) and (admission := phrases.admission_in(redact(text))):
                self._note("unknown", event, admission)

    def _said(self, event: Event, text: str) -> None:
        self._correction = None
        if self._listener:
            self._listener(event, text)
        if self._was_refused and event.origin == "answer" and (why := phrases.reason_of(text)):
            self._correction = self._note("correction", event, why, self._refused_subject)
        elif self._has_replied and (said := phrases.correction_in(text)):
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
        """Most calls work while nothing is amiss, and those are not looked into."""
        is_refused = result.decision and not result.decision.allowed
        has_worked = not (is_refused or result.is_error)
        is_slow = has_worked and self._stopwatch.is_longer(call, result, SLOW_SECONDS)
        is_amiss = self._unfixed or self._correction or self._was_refused
        if (has_worked and not (is_amiss or is_slow)) or recalls(call, self._reader.sessions):
            return
        command = shell_command(call) or ""
        for failure in self._unfixed:
            failure.age += 1
        self._unfixed = [each for each in self._unfixed if each.age <= CALLS_TO_A_FIX]
        if is_refused:
            self._refused(call, result, command)
        elif result.is_error:
            self._failed(call, result, command)
        else:
            self._worked(call, result, command)
            if is_slow and command:
                self._was_slow(call, command)

    def _failed(self, call: Event, result: Event, command: str) -> None:
        self._reader.load_spill(result)
        if not (fault := phrases.fault_in(output := text_of(result))):
            return
        if not (program := culprit(_programs_of(call, command), fault, output)).is_a_probe:
            signal = self._note("failure", result, fault, _name_of(program))
            self._unfixed.append(_Failure(signal, command, program, []))

    def _was_slow(self, call: Event, command: str) -> None:
        programs = _programs_of(call, command)
        able = [it for it in programs if it.name.split(" ")[0] not in _NEVER_SLOW]
        if not able or any(it.name in _WAITS for it in programs):
            return
        if not (program := main_program(able)).is_scaffolding:
            anchor = redact(command).strip().partition("\n")[0][:_SHOWN_CHARS]
            self._note("slow", call, anchor, _name_of(program), "takes minutes")

    def _refused(self, call: Event, result: Event, command: str) -> None:
        assert result.decision
        text, cause = text_of(result), result.decision.cause
        if cause == "user" and (reason := phrases.reason_in(text)):
            self._correction = self._note("correction", result, reason, _subject(call, command))
        elif cause == "user":
            self._was_refused, self._refused_subject = True, _subject(call, command)
        elif cause == "classifier" and (fault := phrases.outage_line(text)):
            # The model that judges calls was down, so this one was never judged.
            self._note("failure", result, fault, _subject(call, command))
        elif anchor := text.strip().partition("\n")[0][:_SHOWN_CHARS]:
            named = self._reader.sessions.subject(call, text)
            subject = redact(named)[:_SHOWN_CHARS] if named else _subject(call, command)
            signal = self._note("refusal", result, anchor, subject, f"is refused ({cause})")
            if cause == "unattended":
                signal.refused_in = (self._reader.transcript, key_of(result))

    def _worked(self, call: Event, result: Event, command: str) -> None:
        self._was_refused = False
        if not (self._unfixed or self._correction):
            return
        step, programs = None, _programs_of(call, command)
        if paths := self._reader.sessions.edited_paths(call):
            step = f"edited {_shown(redact(os.path.basename(paths[0])))}"
        elif command and not main_program(programs).is_a_probe:
            step = f"ran `{_shown(redact(command))}`"
        if self._correction and step:
            self._correction.fix, self._correction = step, None
        keys = {program.key for program in programs}
        # The exit status is only that of the last to run.
        may_hide_a_failure = len(programs) > 1 and re.search(r"[|;\n]", command)
        firsts: dict[object, Moment] = {}
        for failure in list(self._unfixed):
            if failure.program.key in keys or _is_respelt(failure, programs):
                if may_hide_a_failure and _fails_again(failure, text_of(result)):
                    continue
                self._unfixed.remove(failure)
                # The first of a run of failures stands for them all.
                firsts.setdefault(failure.program.key, failure.signal.moment).attempts += 1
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


def _programs_of(call: Event, command: str) -> list[Program]:
    return (programs_in(command) if command else None) or [Program(call.tool or "")]


def _subject(call: Event, command: str) -> str:
    return _name_of(main_program(_programs_of(call, command)))


def _words_of(typed: str) -> str:
    """Of a slash command, its arguments. A `!command` says nothing to the agent."""
    if typed.startswith("<command-"):
        return typed.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    return "" if typed.startswith("<") else typed


def _is_respelt(failure: _Failure, programs: list[Program]) -> bool:
    """The same arguments, to another program: `python x.py`, then `pypy x.py`."""
    failed = failure.program.arguments
    others = (it.arguments[-len(failed) :] for it in programs if it.rank == 0)
    return bool(failed) and failure.age <= 3 and failed in others


def _fails_again(failure: _Failure, output: str) -> bool:
    return failure.signal.text in output or phrases.shows_a_failure(output)


def _name_of(program: Program) -> str:
    return redact(program.name)[:_SHOWN_CHARS]


def text_of(result: Event) -> str:
    return "\n".join(redact(text, key) for key, text in result.parts)


def _shown(text: str) -> str:
    # No more words than this can fit.
    words = text[: _SHOWN_CHARS * 10].split(maxsplit=_SHOWN_CHARS // 2 + 1)
    return " ".join(words)[:_SHOWN_CHARS]
