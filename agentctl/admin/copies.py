"""Another host's copy of an entry. It grants rights there, so it must not outlive the original."""

from agentctl.admin.remote import hand_over
from agentctl.apply.local import Task
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.fleet.ssh.keys import has_authorities, pinned
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.roster import Roster


def remove_copy(name: str, host: str | None) -> list[Problem]:
    """From the host that the agent has left. Gives the error, if that host may still have it."""
    roster = Roster()
    if not host or host == roster.here.name:
        return []
    # A host that was never enrolled was never sent anything.
    if not (pinned(roster.folder, host) or has_authorities(roster.folder)):
        return []
    task = Task(name, AgentEntry.model_validate({"host": host}), "forget")
    try:
        causes = [
            e.message for e in hand_over(roster.host(host), [task], False, roster.folder).errors
        ]
    except AgentctlError as error:
        causes = [error.message]
    message = f"host {host!r} may still have its copy of the entry, and the rights that it gives"
    hint = f"on that host, run `sudo agentctl agents remove {name}`"
    return [Problem(name, "copy_remains", f"{message}: {cause}", hint) for cause in causes]
