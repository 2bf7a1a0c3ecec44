"""The workers that read: each answers one query about one home, as that agent's user."""

import msgspec

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.redaction import redact
from agentctl.fleet import wire
from agentctl.fleet.confine import MAX_MEMORY, confine
from agentctl.fleet.forkserver import Envelope, Handler, serve
from agentctl.fleet.local import answer_here
from agentctl.verbs.table import VERBS, make_query


def _answer(envelope: Envelope) -> bytes:
    options = msgspec.json.decode(envelope.request)
    try:
        query = make_query(options.pop("verb"), options)
        confine(query.timeout)
        return wire.reply_to(query, answer_here(envelope.member, Home.of_caller(), query))
    except MemoryError:
        raise AgentctlError(
            f"the query needs more than the limit of {MAX_MEMORY >> 20} MiB of memory",
            hint="narrow it with --since or --limit",
            code="too_large",
        ) from None


def _load(verb: str) -> Handler:
    VERBS[verb].load()
    return _answer


if __name__ == "__main__":
    # Once, before any fork, what every worker would do.
    import ctypes  # noqa: F401

    import agentctl.runtimes  # noqa: F401

    redact("Some plain words")
    serve(_load)
