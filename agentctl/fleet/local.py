"""Answering a query in this process, for the user that it runs as."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, did_you_mean
from agentctl.core.home import Home
from agentctl.store.ledger.roster import Member
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import Query, WorkspaceChanges, WorkspaceSearch
from agentctl.verbs.table import answer


def home_of(member: Member | None, base: Home) -> Home:
    """`base`, as an entry describes it. A ledger's agent never depends on the current folder."""
    if member is None:
        return base
    from agentctl.runtimes import RUNTIMES, name_a_runtime

    runtime = member.runtime and member.runtime.lower()
    if runtime and runtime not in RUNTIMES:
        raise AgentctlError(
            f"there is no runtime {runtime!r}{did_you_mean(runtime, RUNTIMES)}",
            hint=name_a_runtime(member.name),
            code="unknown_runtime",
        )
    at_home = replace(base, workspace=base.path)

    def place(setting: str | None) -> Path | None:
        return at_home.expand(setting) if setting else None

    return replace(
        base,
        agent=member.name,
        runtime=runtime,
        runtime_home=place(member.runtime_home),
        workspace=place(member.workspace) or (base if member.name == "self" else at_home).workspace,
    )


def answer_here(
    member: Member | None, base: Home, query: Query, is_for_owner: bool = False
) -> Answer[Any]:
    # Falling back on the home would offer its keys and logins to every admin's search.
    needs_workspace = isinstance(query, WorkspaceChanges | WorkspaceSearch)
    if needs_workspace and member and member.name != "self" and not member.workspace:
        raise AgentctlError(
            f"agent {member.name!r} has no workspace in the ledger",
            hint=f"run `sudo agentctl agents set {member.name} workspace FOLDER`",
            code="no_workspace",
        )
    return answer(home_of(member, base), query, is_for_owner)
