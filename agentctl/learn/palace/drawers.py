"""Choosing the conversation text to file, and cutting it to the size of a drawer."""

import re
import textwrap
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from hashlib import blake2s
from typing import NamedTuple

from agentctl.core.errors import BadInput, TimedOut
from agentctl.learn.learner import Learner
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.journal.diary import Filed
from agentctl.verbs.rows import EventRow, SessionRow

# MemPalace would cut a longer one itself, in the middle of a word.
DRAWER_CHARS = 800
REQUEST_CHARS = 1600
REPLY_CHARS = 2400
# Before a session's id, as the source of its drawers.
SOURCE = "agentctl:"

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class Batch(NamedTuple):
    session: SessionRow
    # By digest.
    drawers: dict[str, str]
    is_whole: bool
    folders: tuple[str, ...]


def excluded_in(learner: Learner, filed: Iterable[Filed]) -> set[str]:
    """Those of excluded projects, with the ones that only the palace still has."""
    if not (screen := learner.screen):
        return set()
    places = ((entry.key, folder) for entry in filed for folder in entry.folders)
    return screen.excluded.among(places) | learner.excluded_sessions()


def in_force(filed: Iterable[Filed], barred: Collection[str]) -> list[Filed]:
    """A session that was taken out, and is excluded no more, counts as never filed. The digests
    of a barred one stay, so that a fork does not bring its words back."""
    entries = list(filed)
    removed = {it.key: place for place, it in enumerate(entries) if it.what == "removal"}
    return [
        it
        for place, it in enumerate(entries)
        if it.key in barred or place > removed.get(it.key, -1)
    ]


def to_remove(filed: Iterable[Filed], barred: Collection[str]) -> list[str]:
    """A session may have been filed again since it was last taken out."""
    is_in = {it.key: bool(it.drawers) for it in filed if it.drawers or it.what == "removal"}
    return sorted(key for key in is_in if is_in[key] and key in barred)


def waiting_sessions(
    learner: Learner, since: str, filed: Sequence[Filed], withdrawn: Collection[str]
) -> list[SessionRow]:
    until = {entry.key: entry.until for entry in filed if entry.what == "session"}
    return [
        row
        for row in learner.ask("sessions.list", since=since).items
        if row.timestamp > until.get(row.session_id, "") and row.session_id not in withdrawn
        if RUNTIMES[row.runtime].is_mined(row.lane, learner.settings.mine_cron)
    ]


def batches_of(
    learner: Learner, sessions: Iterable[SessionRow], filed: Sequence[Filed], seconds: float
) -> Iterator[Batch]:
    """Up to the night's limit. What a fork or a repeated job says again is filed once."""
    known = {key for entry in filed for key in entry.drawers}
    room, deadline = learner.settings.mempalace_drawers, time.monotonic() + seconds
    for session in sessions:
        if room <= 0 or (left := deadline - time.monotonic()) <= 0:
            return
        try:
            answer = learner.ask("sessions.show", session=session.session_id, timeout=left)
        except (BadInput, TimedOut):
            # It has been deleted since it was listed, or is left for another night.
            continue
        texts = {digest(text): text for text in drawers_of(answer.items)}
        new = [(key, text) for key, text in texts.items() if key not in known]
        folders = tuple(sorted({event.cwd for event in answer.items if event.cwd}))
        batch = Batch(session, dict(new[:room]), len(new) <= room and not answer.errors, folders)
        known.update(batch.drawers)
        room -= len(batch.drawers)
        yield batch


def drawers_of(events: Sequence[EventRow]) -> Iterator[str]:
    """Each request with its replies, and no tool's input or output, thinking or injected text."""
    exchanges: list[list[str]] = []
    for event in events:
        if event.kind != "message" or event.lane == "subagent" or event.is_error:
            continue
        text = CONTROL.sub("", event.text).strip()
        if event.role == "user" and OWN_PROMPT_MARK in text[:2000]:
            return
        # A typed command, such as /clear, is stored in tags.
        if event.role == "user" and not re.match(r"<[a-z]+-[a-z]+>|$", text):
            exchanges.append([text])
        elif event.role == "assistant" and exchanges and text:
            exchanges[-1].append(text)
    for request, *replies in exchanges:
        text = f"Person: {request[:REQUEST_CHARS]}"
        if reply := "\n".join(replies):
            # What worked is said last.
            text += f"\nAgent: {'…' * (len(reply) > REPLY_CHARS)}{reply[-REPLY_CHARS:]}"
        yield from wrapped(text, DRAWER_CHARS)


def wrapped(text: str, chars: int) -> list[str]:
    return textwrap.wrap(
        text, chars, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False
    )


def digest(text: str) -> str:
    return blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()
