"""The protocol of agentd's socket, the worker's pipe and the SSH relay.

A message is one JSON object and a NUL, as in Varlink. A connection carries one call and its reply,
but the relay takes one call after another.
"""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from agentctl.core.errors import EXIT_BAD_INPUT, EXIT_DENIED, EXIT_FAILED, AgentctlError
from agentctl.core.files import MIB
from agentctl.core.ids import LAST
from agentctl.core.problems import Problem
from agentctl.verbs.answer import Answer, to_json
from agentctl.verbs.queries import Grep, Query, ShowSession
from agentctl.verbs.table import shape_of

T = TypeVar("T")

SCHEMA = 1
QUERY_METHOD = "io.agentctl.Query"
ERROR_NAME = "io.agentctl.Error"
END = b"\0"
MAX_REQUEST = 256 * 1024
MAX_REPLY = 64 * MIB
# Sent ahead of a reply, to say that the call has arrived. JSON takes it for white space.
HEARD = b"\n"
# How long one login serves. It bounds the wait for a change that only sshd knows of.
RELAY_SECONDS = 600
_NO_LAST = f"there is no session {LAST!r}"


class _Reply(Struct):
    parameters: Raw
    error: str | None = None


class _Failure(Struct):
    code: str
    message: str
    hint: str
    exit: int = EXIT_FAILED


class _Abilities(Struct):
    tool_kinds: bool = False


def call(method: str, **parameters: object) -> bytes:
    return to_json({"method": method, "parameters": {"schema": SCHEMA, **parameters}}) + END


def reply(value: object) -> bytes:
    return to_json({"parameters": value}) + END


def reply_to(query: Query, answer: Answer[Any]) -> bytes:
    """0.1.0 takes a kind of tool for a name and does not say so. Later ones say that they don't."""
    if _asks_for_a_kind(query):
        return reply({**msgspec.structs.asdict(answer), "tool_kinds": True})
    return reply(answer)


def read_answer(data: bytes, query: Query, sender: str, agent: str) -> Answer[Any]:
    """A warning about the sender goes under the name of `agent`."""
    row = shape_of(query).row
    try:
        answer: Answer[Any] = read_reply(data, Answer[row], sender)  # type: ignore[valid-type]
    except AgentctlError as error:
        # A later release, if it has no session, does not word it so.
        if isinstance(query, ShowSession) and error.message.lower() == _NO_LAST:
            raise AgentctlError(
                f"{sender} runs agentctl 0.1.0, which does not know `{LAST}`",
                hint="upgrade it and restart agentd, or give an id from `sessions list`",
                code="unsupported",
            ) from None
        raise
    if _asks_for_a_kind(query) and not read_reply(data, _Abilities, sender).tool_kinds:
        message = (
            f"{sender} runs agentctl 0.1.0, which takes --tool for a tool's exact name, so hits "
            "may be missing; upgrade it and restart agentd, or ask for the name"
        )
        answer.warnings.append(Problem(agent, "tool_kind_unknown", message))
    return answer


def _asks_for_a_kind(query: Query) -> bool:
    if not (isinstance(query, Grep) and query.tool):
        return False
    from agentctl.runtimes.tools import kind_asked

    return kind_asked(query.tool) is not None


def failure(error: AgentctlError) -> bytes:
    parameters = _Failure(error.code, error.message, error.hint, error.exit_status)
    return to_json({"error": ERROR_NAME, "parameters": parameters}) + END


def seconds_to_hear(seconds: float) -> float:
    """How long to wait for HEARD, of the time that is left. The rest is for another way."""
    return min(3, seconds / 10)


def check_whole(data: bytes, sender: str) -> None:
    if not data.endswith(END):
        raise AgentctlError(
            f"{sender} ended the connection before its answer was whole",
            hint="try again",
            code="unreachable",
        )


def read_reply(data: bytes, kind: type[T] | Any, sender: str) -> T:
    """The reply's value. A failure that it carries is raised."""
    check_whole(data, sender)
    try:
        message = msgspec.json.decode(memoryview(data)[:-1], type=_Reply)
        if message.error is None:
            value: T = msgspec.json.decode(message.parameters, type=kind)
            return value
        sent = msgspec.json.decode(message.parameters, type=_Failure)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AgentctlError(
            f"cannot understand the answer of {sender}: {error}",
            hint="install the same version of agentctl on both sides",
            code="incompatible",
        ) from error
    raised = AgentctlError(sent.message, hint=sent.hint, code=sent.code)
    raised.exit_status = sent.exit if sent.exit in (EXIT_BAD_INPUT, EXIT_DENIED) else EXIT_FAILED
    raise raised
