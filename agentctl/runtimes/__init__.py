"""The table of runtimes. Nothing outside this package compares a runtime's name."""

from collections.abc import Mapping

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.table import Claude, Codex, Copilot, Cursor, Hermes, Opencode, Pi, Runtime

RUNTIMES: Mapping[str, Runtime] = {
    runtime.name: runtime
    for runtime in (Claude(), Pi(), Hermes(), Codex(), Opencode(), Copilot(), Cursor())
}


def runtimes_of(home: Home) -> list[Runtime]:
    """The runtime that the ledger names, else each one that has left its folder in the home."""
    if home.runtime:
        return [RUNTIMES[home.runtime]]
    return [runtime for runtime in RUNTIMES.values() if runtime.is_present(home)]


def writable_runtimes_of(home: Home) -> list[Runtime]:
    return [runtime for runtime in runtimes_of(home) if not runtime.is_read_only]


def used_runtimes_of(home: Home) -> list[Runtime]:
    """Of the writable ones, those that have a session; all of them, where none has.

    A folder alone says little: some runtimes make theirs when they are only asked their version.
    """
    runtimes = writable_runtimes_of(home)
    used = [it for it in runtimes if _has_a_session(it, home)] if len(runtimes) > 1 else []
    return used or runtimes


def _has_a_session(runtime: Runtime, home: Home) -> bool:
    """One that cannot be read just now counts."""
    problems = Problems(home.agent)
    return bool(next(runtime.sessions.transcripts(home, problems), None) or problems.errors)


def name_a_runtime(agent: str) -> str:
    """A hint. Pasted into a shell, `claude|pi` would start them."""
    return f"name one of {', '.join(RUNTIMES)} with `agentctl agents set {agent} runtime NAME`"
