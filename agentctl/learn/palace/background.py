"""What the palace holds on a candidate's subject, for the model that composes it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from agentctl.core.redaction import redact
from agentctl.learn.compose.evidence import Passage
from agentctl.learn.palace.drawers import DRAWER_CHARS, SOURCE, digest
from agentctl.learn.palace.notebook import Notebook
from agentctl.verbs.rows import CandidateRow

if TYPE_CHECKING:
    from agentctl.learn.palace.client import Palace

MOST_EARLIER = 3
MOST_LINES = 5
# A cosine distance. With MemPalace's usual model, texts on one subject come to about 0.6.
MAX_DISTANCE = 0.7

_HITS_ASKED_FOR = 50
# MemPalace's own limit.
_QUERY_CHARS = 250


class _Hit(Struct):
    text: str = ""
    room: str | None = None
    source_path: str | None = None


async def earlier_passages(
    palace: "Palace", notebook: Notebook, row: CandidateRow, barred: set[str]
) -> list[Passage]:
    """From all of the palace, since the agent may file notes of its own. The model is shown this
    candidate's sessions and the agent's skills anyway."""
    left_out = {SOURCE + it for it in (*barred, *(each.session_id for each in row.evidence))}
    passages = []
    for hit in await _search(palace, row):
        source = hit.source_path or ""
        if not (hit.room == "diary" or source in left_out or notebook.skill_source in source):
            sessions = (source.removeprefix(SOURCE),) if source.startswith(SOURCE) else ()
            passages.append(Passage("earlier", redact(hit.text)[:DRAWER_CHARS], sessions))
    return passages[:MOST_EARLIER]


async def diary_lines(
    palace: "Palace", notebook: Notebook, row: CandidateRow, barred: set[str]
) -> list[Passage]:
    """Oldest first. Only lines that the journal knows, since anyone may write in the diary."""
    own = {it.session_id for it in row.evidence}

    def chosen(hits: list[_Hit]) -> Iterator[tuple[str, Passage]]:
        subjects = set()
        known = ((note, hit) for hit in hits if (note := notebook.held.get(digest(hit.text))))
        for note, hit in known:
            is_echo = not hit.text.startswith("SKILL:") and own.issuperset(note.sessions)
            # A failure of every night gets one line, and one for each way in which it was mended.
            subject = note.about, hit.text.partition("|fix: ")[2]
            if not (is_echo or subject in subjects or barred & {note.about, *note.sessions}):
                subjects.add(subject)
                yield note.at, Passage("diary", redact(hit.text), note.sessions)

    if not any(it.what == "line" for it in notebook.held.values()):
        return []
    hits = await _search(palace, row, wing=notebook.wing, room="diary")
    return [line for _, line in sorted(list(chosen(hits))[:MOST_LINES])]


async def _search(palace: "Palace", row: CandidateRow, **where: str) -> list[_Hit]:
    query = redact(f"{row.title}. {row.idea}")[:_QUERY_CHARS]
    options = {"limit": _HITS_ASKED_FOR, "max_distance": MAX_DISTANCE, **where}
    reply = await palace.read("search", query=query, **options)
    return msgspec.convert(reply.get("results", []), list[_Hit])
