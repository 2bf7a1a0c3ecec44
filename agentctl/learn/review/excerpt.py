"""What a review is shown of the unreviewed work: redacted, cut, and no more than fits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.learn.review.unreviewed import Work, is_correction
from agentctl.model.prompts import quoted

MAX_EXCERPT_CHARS = 40_000
EVENT_CHARS = 500
# What a person said, and an error, are worth more.
LONG_EVENT_CHARS = 2000
CUT = "[…]"
# So many events on each side of a correction or a failure tell its story.
STORY_EVENTS = 4

_CHARS_AROUND_A_SESSION = 30


class Shown(NamedTuple):
    work: Work
    event: Event
    # The event's pieces of text, redacted and whole.
    texts: list[str]
    for_model: dict[str, str]


def excerpt_of(
    sessions: Sequence[Work], chars: int = MAX_EXCERPT_CHARS, session: str = ""
) -> list[list[Shown]]:
    """By session, oldest first. What gives way first is headless work, then routine, then older."""
    headless = {it.session_id for work in sessions for it in work.events if it.lane == "headless"}
    ranked = sorted(
        (
            (
                event.session_id not in headless,
                event.session_id == session and (rank > 0 or event.session_id in headless),
                rank,
            ),
            event.timestamp,
            number,
            place,
        )
        for number, work in enumerate(sessions)
        for place, (event, rank) in enumerate(zip(work.fresh, _ranks(work.fresh), strict=True))
    )
    chosen: list[dict[int, Shown]] = [{} for _ in sessions]
    room = chars - _CHARS_AROUND_A_SESSION * min(len(sessions), 100)
    for _, _, number, place in reversed(ranked):
        shown = _shown(sessions[number], sessions[number].fresh[place])
        if (room := room - len(quoted("", shown.for_model))) < 0:
            break
        chosen[number][place] = shown
    return [[each[place] for place in sorted(each)] for each in chosen if each]


def _ranks(events: Sequence[Event]) -> Iterator[int]:
    """A correction teaches little without the work around it, so they rank together."""
    weights = [2 if is_correction(event) else int(event.is_error) for event in events]
    for place, event in enumerate(events):
        story = weights[max(0, place - STORY_EVENTS) : place + STORY_EVENTS + 1]
        yield max(int(event.role == "user"), *story)


def _shown(work: Work, event: Event) -> Shown:
    # Before the cut, which could leave half of a secret in a shape that no rule knows.
    texts = [redact(text, key) for key, text in event.parts]
    keys = [f"{redact(key)}: " if key and len(texts) > 1 else "" for key, _ in event.parts]
    text = "\n".join(key + text for key, text in zip(keys, texts, strict=True))
    width = LONG_EVENT_CHARS if event.role == "user" or event.is_error else EVENT_CHARS
    if len(text) > width:
        text = f"{text[: width // 2]}{CUT}{text[-(width // 2) :]}"
    if event.kind == "tool_call":
        return Shown(work, event, texts, {"call": redact(event.tool or "")[:100], "text": text})
    speaker = "agent" if event.role == "assistant" else "person"
    if event.kind == "tool_result":
        speaker = "failed_result" if event.is_error else "result"
    elif event.lane == "cron" and event.role == "user":
        speaker = "task"
    return Shown(work, event, texts, {speaker: text})
