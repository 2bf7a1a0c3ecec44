"""What must hold of new entries, beyond the form of each key."""

from collections.abc import Collection, Mapping

from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.events import strings_in
from agentctl.core.redaction import find_secrets
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.roster import Roster


def check_entries(
    ledger: Ledger, changed: Mapping[str, AgentEntry | None], hosts: Collection[str]
) -> None:
    """`changed` is about to be written, with None for a removal. `hosts` will exist by then."""
    roster = Roster(ledger.folder)
    here = roster.here.name
    owners = {
        (member.host or here, member.login): member.name
        for member in (*roster.guesses(), *roster.members.values())
        if member.name not in changed
    }
    for name, entry in changed.items():
        if entry is None:
            continue
        _check_alone(name, entry)
        if entry.host not in (None, here, *hosts):
            raise BadInput(
                f"agent {name!r} is on the host {entry.host!r}, which the ledger does not have"
                + did_you_mean(str(entry.host), hosts),
                hint=f"add it with `sudo agentctl hosts enrol {entry.host}`, or under `hosts:`",
                code="unknown_host",
            )
        login = entry.user or name
        if (
            name != "self"
            and (owner := owners.setdefault((entry.host or here, login), name)) != name
        ):
            raise BadInput(
                f"agents {owner!r} and {name!r} would both be the user {login!r} of one host",
                hint="give each agent a user of its own",
            )


def _check_alone(name: str, entry: AgentEntry) -> None:
    given = entry.given()
    if name == "self":
        if keys := [key for key in ("user", "host", "admin") if key in given]:
            raise BadInput(
                f"`self` cannot have {keys[0]!r}: only the operator's ledger can say that",
                hint="add an agent with `sudo agentctl agents add`",
            )
    elif not entry.runtime:
        raise BadInput(f"agent {name!r} has no runtime", hint="give it one, such as `claude`")
    elif (entry.user or name) == "root":
        raise BadInput("root cannot be an agent", hint="give it a user of its own, or use `self`")
    for key, value in given.items():
        if any(find_secrets(text) for _, text in strings_in(value)):
            raise BadInput(
                f"{key} of agent {name!r} seems to hold a secret, and every user can read entries",
                hint="keep it in the agent's own 0600 file, and name that as `env_file`",
                code="secret_in_ledger",
            )
