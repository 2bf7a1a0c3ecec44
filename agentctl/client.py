"""The public Python client."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypedDict, cast

import msgspec

from agentctl.core.errors import AgentctlError
from agentctl.fleet.routing import ask
from agentctl.verbs.answer import to_json
from agentctl.verbs.groups import ask_grouped
from agentctl.verbs.table import make_query

__all__ = ["AgentctlError", "Document", "query"]


class Document(TypedDict):
    """What the command line prints as JSON."""

    schema: int
    items: list[dict[str, Any]]
    truncated: bool
    agents: dict[str, int]
    errors: list[dict[str, str]]
    warnings: list[dict[str, str]]


def query(
    agent: str,
    verb: str,
    /,
    *,
    labels: Mapping[str, str] | None = None,
    group: bool = False,
    **options: object,
) -> Document:
    """Run a verb, as in `query("self", "sessions.grep", pattern="deploy", since="7d")`.

    Raises AgentctlError when the query cannot be run. A partial answer has `errors` filled.
    """
    asked = partial(ask, agent, labels=labels or {}, is_for_owner=True)
    made = make_query(verb, options)
    answer = ask_grouped(asked, made) if group else asked(made)
    return cast(Document, msgspec.json.decode(to_json(answer)))
