"""What a review is shown of the unreviewed work: redacted, cut, and no more than fits."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.redaction import redact
from agentctl.learn.review.unreviewed import Work, is_persons
from agentctl.model.prompts import quoted
from agentctl.runtimes.speakers import words_in

MAX_EXCERPT_CHARS = 16_000
EVENT_CHARS = 500
# What a person said, and an error, are worth more.
TURN_CHARS = 1000
CUT = "[…]"
# So many events on each side of a failure tell its story.
STORY_EVENTS = 4
# And so many before a person's turn say what it answers.
LEAD_EVENTS = 3

_CHARS_AROUND_A_SESSION = 30
# What fills a paste from a terminal: padding, and ruled lines.
_PADDING = re.compile(r"([^\w])\1{3,}")
_CODE = re.compile(r"`[^`\n]{1,60}`")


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
    """The person's turns, then what they answer, then failures with the work around them."""
    for place, event in enumerate(events):
        story = events[max(0, place - STORY_EVENTS) : place + STORY_EVENTS + 1]
        if is_persons(event):
            yield 3
        elif any(map(is_persons, events[place : place + LEAD_EVENTS + 1])):
            yield 2
        else:
            yield int(event.role == "user" or any(it.is_error for it in story))


def _shown(work: Work, event: Event) -> Shown:
    texts = redacted(event)
    width = TURN_CHARS if event.role == "user" or event.is_error else EVENT_CHARS
    return Shown(work, event, texts, for_model(event, texts, width))


def redacted(event: Event) -> list[str]:
    """Before any cut, which could leave half of a secret in a shape that no rule knows."""
    return [redact(text, key) for key, text in event.parts]


def for_model(event: Event, texts: Sequence[str], width: int) -> dict[str, str]:
    """Who said it, and its start and end: the point of a long turn is often in its last line."""
    keys = [f"{redact(key)}: " if key and len(texts) > 1 else "" for key, _ in event.parts]
    text = "\n".join(key + text for key, text in zip(keys, texts, strict=True))
    if event.role == "user":
        text = words_in(text) or text
    if len(text) > width:
        text = _PADDING.sub(r"\1", text)
    if len(text) > width:
        half = width // 2
        names = (
            _names_in(text, half) if (event.role, event.kind) == ("assistant", "message") else []
        )
        text = CUT.join([text[:half], *names, text[-half:]])
    if event.kind == "tool_call":
        return {"call": redact(event.tool or "")[:100], "text": text}
    if event.kind == "tool_result":
        return {"failed_result" if event.is_error else "result": text}
    if event.role == "assistant":
        return {"agent": text}
    return {"task" if event.lane == "cron" else "person": text}


def _names_in(text: str, half: int) -> list[str]:
    """Of the part that is cut, the longest pieces of code: "that was it" often means one."""
    spans = (
        it[0] for it in _CODE.finditer(text) if half < it.end() and it.start() < len(text) - half
    )
    return nlargest(2, dict.fromkeys(spans), key=len)


def file_names(paths: Iterable[str], folder: str | None) -> tuple[str, ...]:
    names = (os.path.normpath(path).removeprefix(f"{folder}/") for path in paths)
    return tuple(map(redact, dict.fromkeys(names)))
