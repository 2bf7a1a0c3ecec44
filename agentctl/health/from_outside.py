"""The checks of `doctor` that no home can make of itself: the proxy, the hosts and their copies."""

from collections.abc import Iterator

from agentctl.apply.spec import fingerprint_of
from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.figures import counted
from agentctl.fleet import wire
from agentctl.fleet.proxy import exchange
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.roster import Roster
from agentctl.store.places import socket_path
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import CheckRow
from agentctl.verbs.queries import Doctor

_SECONDS_FOR_AGENTD = 5
# A host that gives one of these has been reached, and has an agent that is amiss.
_OF_AN_AGENT = ("unknown_agent", "unknown_user", "root_agent", "worker_failed", "bad_ledger")


def add_fleet_checks(answer: Answer[CheckRow]) -> None:
    roster = Roster()
    if roster.members:
        _compare_copies(answer, roster)
        answer.items += [_check_proxy(), *_check_hosts(answer, roster)]


def _check_proxy() -> CheckRow:
    # No agent can have this label. A daemon that is older than the caller refuses the verb.
    call = wire.call(wire.QUERY_METHOD, agents=["all"], labels={"": ""}, query=Doctor())
    row = CheckRow(agent="self", check="proxy", result="ok", message="agentd answers")
    try:
        wire.read_reply(exchange(socket_path(), call, _SECONDS_FOR_AGENTD), object, "agentd")
    except AgentctlError as error:
        if error.code != Denied.code:
            row.result, row.message = "fail", error.message
            row.fix = "run `sudo systemctl restart agentd.socket agentd`, or `sudo agentd serve`"
    return row


def _check_hosts(answer: Answer[CheckRow], roster: Roster) -> Iterator[CheckRow]:
    far = {it.name: str(it.host) for it in roster.members.values() if not roster.is_local(it)}
    heard = {row.agent for row in answer.items}
    errors = [error for error in answer.errors if error.agent in far]
    for host in sorted({far[name] for name in {*heard, *(it.agent for it in errors)} & far.keys()}):
        answered = sum(far.get(name) == host for name in heard)
        causes = [it for it in errors if far[it.agent] == host and it.code not in _OF_AN_AGENT]
        message = f"host {host!r} answered for {counted(answered, 'agent')}"
        row = CheckRow(agent="self", check="host", result="ok", message=message)
        if causes and not answered:
            cause = causes[0].message
            row.message = cause if repr(host) in cause else f"host {host!r}: {cause}"
            row.result, row.fix = "fail", f"{causes[0].hint}; then `agentctl doctor` again"
        yield row


def _compare_copies(answer: Answer[CheckRow], roster: Roster) -> None:
    """Another host judges drift by its own copy of the entry, which `agents set` leaves behind."""
    ledger = Ledger()
    for row in answer.items:
        member = roster.members.get(row.agent)
        if row.check != "drift" or row.result != "ok" or not member or roster.is_local(member):
            continue
        try:
            if row.entry == fingerprint_of(ledger.agent(row.agent)):
                continue
            row.message = f"host {member.host!r} has another version of its entry"
        except AgentctlError as error:
            row.message = error.message
        row.result, row.fix = "fail", f"run `sudo agentctl apply {row.agent}`"
