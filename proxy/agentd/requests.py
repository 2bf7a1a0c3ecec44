"""One request, from its bytes to the bytes of its reply."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.process import too_much_output
from agentctl.fleet import audit, wire
from agentctl.fleet.access import Caller, as_peer
from agentctl.fleet.dispatch import dispatch
from agentctl.store.ledger.roster import Roster
from agentctl.verbs.queries import Query
from agentctl.verbs.table import make_query
from agentd.lending import connections
from agentd.versions import tell_versions

Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]


class Parameters(BaseModel):
    # A field that this version does not know might narrow the query, so it cannot be ignored.
    model_config = ConfigDict(strict=True, extra="forbid")

    version: Literal[1] = Field(alias="schema")
    agents: list[Name] = []
    labels: dict[str, str] = {}
    query: dict[str, Any]
    # The relay sets `peer`. Both are only believed of the relay account.
    peer: Name | None = None
    caller: Name | None = None


class Call(BaseModel):
    model_config = ConfigDict(strict=True)

    method: Literal["io.agentctl.Query"]
    parameters: Parameters


class Unsupported(AgentctlError):
    code = "unsupported"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"agentd cannot take this request: {cause}",
            hint="if the caller's agentctl is newer, upgrade this host and restart agentd",
        )


def respond(message: bytes, caller: Caller, roster: Roster) -> bytes:
    """Raises what the caller is to be told. Either way, a query is in the audit log."""
    if versions := tell_versions(message, caller, roster):
        return versions
    query, agents = None, []
    try:
        parameters = _parse(message)
        query, agents = _query_of(parameters), parameters.agents
        if parameters.peer:
            caller = caller._replace(peer=parameters.peer, claimed=parameters.caller)
            caller = as_peer(caller, roster)
    except AgentctlError as error:
        verdict: audit.Verdict = "denied" if isinstance(error, Denied) else "rejected"
        audit.record(verdict, caller, roster.here.operator_group, query, agents, error.message)
        raise
    answer = dispatch(caller, roster, agents, parameters.labels, query, connections.relay)
    reply = wire.reply_to(query, answer)
    if len(reply) > wire.MAX_REPLY:
        raise too_much_output(wire.MAX_REPLY)
    return reply


def _parse(message: bytes) -> Parameters:
    try:
        return Call.model_validate_json(message).parameters
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80]
        raise Unsupported(f"{place}: {first['msg']}" if place else first["msg"]) from error


def _query_of(parameters: Parameters) -> Query:
    options = dict(parameters.query)
    try:
        return make_query(str(options.pop("verb", ""))[:80], options)
    except BadInput as error:
        raise Unsupported(error.message) from error
