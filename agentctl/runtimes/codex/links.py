"""What an event of a rollout needs from other lines: whose file it is, and what it answers."""

from collections.abc import Callable, Sequence
from functools import cached_property

from agentctl.core.events import Event
from agentctl.runtimes.codex import prompts, records
from agentctl.runtimes.settings import as_object, as_text
from agentctl.runtimes.speakers import disown, is_template
from agentctl.runtimes.transcripts import Lines, time_of, whole_records

LINK_MARKERS: tuple[str, ...] = (f'"{prompts.QUESTION_TOOL}"',)
_NO_OPENING = records.Opening(type="")


class Linker:
    def __init__(self, lines: Lines, path_of: Callable[[str], str | None]) -> None:
        self._lines = lines
        self._opening = next(whole_records(lines(()), records.decode_opening), (0, _NO_OPENING))[1]
        meta = self._opening.payload
        self._is_subagent = "subagent" in as_object(meta.source)
        # Only a program drives the MCP server or the SDK. A person may type `codex exec`.
        is_driven = meta.source == "mcp" or as_text(meta.originator).startswith("codex_sdk")
        self._is_scripted = self._is_subagent or is_driven
        self._is_exec = meta.source == "exec"
        self._fork = None
        # With ordinals, a fork refers to its parent, and a subagent marks what it was given.
        is_marked = meta.history_base or (self._is_subagent and self._opening.ordinal is not None)
        is_fork = self._opening.type == "session_meta" and as_text(meta.forked_from_id)
        if is_fork and not is_marked:
            from agentctl.runtimes.codex.forks import Fork

            self._fork = Fork(lines, path_of)

    def __call__(self, event: Event) -> Sequence[Event] | None:
        is_copy = self._fork and self._fork.link(event)
        if not event.id:
            return ()
        if not event.timestamp and self._opening.type is None:
            # In the oldest format no line has a time, and two may be alike.
            event.timestamp = time_of(self._opening.timestamp)
            event.id = f"{event.offset:08x}{event.id}"
        if event.role == "user" and not is_copy:
            if self._is_scripted or (self._is_exec and is_template(event.parts[0][1])):
                disown(event)
        # Any other tool could print the same, so the call is looked up.
        elif event.role == "tool" and event.parts and '"answers"' in event.parts[0][1][:20]:
            call = self._questions.get(event.call_id)
            return prompts.answered(event, call) if call else None
        return None

    @cached_property
    def _questions(self) -> dict[str | None, Event]:
        return {
            event.call_id: event
            for _, events in whole_records(self._lines(), records.events)
            for event in events
            if event.tool == prompts.QUESTION_TOOL
        }
