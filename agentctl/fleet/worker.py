"""The workers that read: each answers one query about one home, as that agent's user."""

from collections import Counter
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.fleet import wire
from agentctl.fleet.confine import MAX_MEMORY, confine, is_confined
from agentctl.fleet.forkserver import Envelope, Fork, Handler, serve
from agentctl.fleet.local import answer_here
from agentctl.sample import sample_home
from agentctl.verbs.answer import to_json
from agentctl.verbs.queries import (
    Gaps,
    Grep,
    ListCandidates,
    ListLessons,
    ListMemory,
    ListSessions,
    ListSkills,
    Perms,
    Query,
)
from agentctl.verbs.table import VERBS, answer, make_query

# The forkserver is root, so none of these may run a program, or follow a path that a transcript
# names. `status` would, and so would a grep of tools' output. A test holds them to that.
REHEARSED: dict[str, tuple[Query, ...]] = {
    "candidates": (ListCandidates(),),
    "lessons": (ListLessons(),),
    "mem": (ListMemory(),),
    "sessions.gaps": (Gaps(),),
    "sessions.grep": (Grep(pattern="migration", role=("user",)),),
    "sessions.list": (ListSessions(),),
    "sessions.perms": (Perms(),),
    "skills": (ListSkills(),),
    "status": (ListLessons(), ListSessions()),
    "usage": (ListSessions(),),
    "report": (ListSessions(),),
}
_PRICED = ("usage", "report")
_forks: Counter[str] = Counter()


def _answer(envelope: Envelope) -> bytes:
    try:
        query = _query_in(envelope.request)
        confine(query.timeout)
        return wire.reply_to(query, answer_here(envelope.member, Home.of_caller(), query))
    except MemoryError:
        raise AgentctlError(
            f"the query needs more than the limit of {MAX_MEMORY >> 20} MiB of memory",
            hint="narrow it with --since or --limit",
            code="too_large",
        ) from None


def _query_in(request: bytes | msgspec.Raw) -> Query:
    options = msgspec.json.decode(request)
    return make_query(options.pop("verb"), options)


def _load(fork: Fork) -> Handler:
    VERBS[verb := fork.name].load()
    _forks[verb] += 1
    # For a single worker it would save nothing.
    if _forks[verb] == 2 and verb in REHEARSED:
        rehearse(verb)
    return _answer


def rehearse(verb: str) -> None:
    """Read the package's sample, so that workers inherit the imports and the compiled patterns.

    Those are most of the cost of reading a small home.
    """
    # No entry can have this name, so none is read for it.
    home = replace(sample_home(), agent="the sample", is_rehearsal=True)
    for query in REHEARSED[verb]:
        with suppress(AgentctlError, OSError):
            wire.reply_to(query, answer(home, _query_in(to_json(query))))
    if verb in _PRICED:
        from agentctl.verbs.usage.library import tariff_of

        # Loading the prices takes ten times as long as reading a small home.
        tariff_of("any", "", now())


if __name__ == "__main__":
    # Once, before any fork, what every worker would do.
    import agentctl.runtimes  # noqa: F401

    is_confined()
    redact("Some plain words")
    serve(_load)
