"""Whether a session's latest turn is worth putting to the gate. It costs no model call."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.core.signature import digest_of, signature_of
from agentctl.learn.compose.evidence import reaches_outside
from agentctl.learn.review.excerpt import excerpt_of
from agentctl.learn.review.unreviewed import Work
from agentctl.store.thinking import Trigger
from agentctl.think import signs

REPEATS = 3
CALLS_FOR_A_POINT = 5
MAX_CONTEXT_CHARS = 8000
MAX_CONTEXT_EVENTS = 60
_QUESTION_CHARS = 1000


class Matter(NamedTuple):
    trigger: Trigger
    # Redacted.
    question: str
    subject: str


def repeated_error(events: Sequence[Event]) -> Matter | None:
    """The latest error of this turn that the session has now met three times."""
    tools = {it.call_id: it.tool for it in events if it.kind == "tool_call"}
    turn, found = {id(it) for it in _latest_turn(events)}, None
    counts: dict[str, int] = defaultdict(int)
    for event in filter(_is_failure, events):
        tool = event.tool or tools.get(event.call_id) or "a tool"
        # A later part may be the runtime's own warning, which it adds once an error repeats.
        error = _text_of(event.parts[:1])
        # The last words of a traceback or a build tell more than the first.
        subject = digest_of(tool, signature_of(error[-300:]))
        counts[subject] += 1
        if counts[subject] >= REPEATS and id(event) in turn:
            question = f"Why does {redact(tool)} keep failing with: {error[-_QUESTION_CHARS:]}"
            found = Matter("repeated_error", question, subject)
    return found


def hardness(events: Sequence[Event]) -> int:
    """From 1 to 10: how the prompt reads, and how much work and failure it led to."""
    turn = _latest_turn(events)
    calls = sum(event.kind == "tool_call" for event in turn)
    effort = min(3, calls // CALLS_FOR_A_POINT) + min(4, sum(map(_is_failure, turn)))
    return min(10, signs.estimate(_prompt_of(turn)) + effort)


def hard_turn(events: Sequence[Event]) -> Matter:
    turn = _latest_turn(events)
    question = _prompt_of(turn)[:_QUESTION_CHARS] or "What is still open in this work?"
    return Matter("hard_turn", question, digest_of(turn[0].timestamp, turn[0].id))


def context_of(events: Sequence[Event]) -> list[dict[str, str]]:
    """Redacted. What the web or an MCP server answered is left out, unless it is an error."""
    outside = {
        it.call_id
        for it in events
        if it.kind == "tool_call" and reaches_outside(it.tool, " ".join(t for _, t in it.parts))
    }
    kept = [it for it in events if it.role != "tool" or it.is_error or it.call_id not in outside]
    # The prompt stays, however long the turn has been.
    chosen = {id(it) for it in [*_latest_turn(kept)[:1], *kept[-MAX_CONTEXT_EVENTS:]]}
    kept = [it for it in kept if id(it) in chosen]
    excerpt = excerpt_of([Work(kept, kept, [])], MAX_CONTEXT_CHARS)
    return [shown.for_model for session in excerpt for shown in session]


def _latest_turn(events: Sequence[Event]) -> Sequence[Event]:
    return events[max((at for at, it in enumerate(events) if it.role == "user"), default=0) :]


def _prompt_of(turn: Sequence[Event]) -> str:
    return _text_of(turn[0].parts) if turn and turn[0].role == "user" else ""


def _is_failure(event: Event) -> bool:
    """A refusal is somebody's decision, and no puzzle."""
    is_refusal = event.decision is not None and not event.decision.allowed
    return event.kind == "tool_result" and event.is_error and not is_refusal


def _text_of(parts: Sequence[tuple[str, str]]) -> str:
    return "\n".join(redact(text, key) for key, text in parts).strip()
