"""Which session a person means: by its id, by the start of that, or as `last`."""

import os
from functools import partial

from agentctl.core.errors import BadInput
from agentctl.core.ids import LAST
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import History, oldest_mtime
from agentctl.search.reader import Reader

# Less than this of an id may well be found inside another.
_SHORTEST_SUBAGENT_ID = 6


class OfASubagent(BadInput):
    code = "unknown_session"


def choose_session(history: History, wanted: str) -> None:
    """Leaves the history with that session's transcripts: its own, then each subagent's."""
    everything, word = history.transcripts, wanted.strip().lower()
    if not word:
        raise _unknown(history, "the session's id is empty")
    # Some runtimes let a person choose an id.
    if word == LAST and not any(it.session_id.lower() == LAST for it in everything):
        if not (latest := _latest(history)):
            raise _unknown(history, f"there is no session{history.home.narrowing.clause}")
        history.transcripts = [
            it for it in everything if it.runtime == latest[0] and it.session_id in ("", latest[1])
        ]
        wanted = latest[1]
    if not history.narrow_to(wanted):
        if parent := _parent_of(history, everything, word):
            raise OfASubagent(
                f"{wanted!r} is a subagent of session {parent}, and no session of its own",
                hint=f"give {parent} instead",
            )
        raise _unknown(history, f"there is no session {wanted!r}{history.home.narrowing.clause}")
    history.transcripts.sort(key=lambda it: (bool(history.peek(it, Reader.is_subagent)), it.mtime))


def _latest(history: History) -> tuple[str, str] | None:
    """Its runtime and id. As in `sessions list`, a subagent's work keeps a session active."""
    active: dict[tuple[str, str], str] = {}
    begun: set[tuple[str, str]] = set()
    best: tuple[str, tuple[str, str]] | None = None

    def note(reader: Reader) -> None:
        nonlocal best
        # A file with only bookkeeping has no time but its mtime, and nothing to show.
        if next(reader.events(), None) is None:
            return
        session = reader.transcript.runtime, reader.head().session_id
        active[session] = max(active.get(session, ""), reader.last_time())
        if not reader.is_subagent():
            begun.add(session)
        if session in begun and (best is None or active[session] > best[0]):
            best = active[session], session

    for transcript in history.transcripts:
        if best is None or transcript.mtime >= oldest_mtime(best[0]):
            history.read(transcript, note)
        elif max(active.values()) == best[0]:
            break
        # A subagent is ahead, whose parent's file may be much older.
        elif (transcript.runtime, history.session_id(transcript)) in active:
            history.read(transcript, note)
    return best[1] if best else None


def _parent_of(history: History, transcripts: list[Transcript], word: str) -> str | None:
    from agentctl.core.redaction import redact

    if len(word) < _SHORTEST_SUBAGENT_ID:
        return None
    names = ((it, it.key or os.path.basename(it.path)) for it in transcripts)
    # Not within a secret, or one in a file's name could be guessed.
    named = (it for it, name in names if word in name.lower() and word in redact(name).lower())
    found = next(filter(partial(history.peek, use=Reader.is_subagent), named), None)
    return history.session_id(found) if found else None


def _unknown(history: History, message: str) -> BadInput:
    hint = f"run `agentctl sessions {history.home.agent} list` to see the ids"
    return BadInput(message, hint=hint, code="unknown_session")
