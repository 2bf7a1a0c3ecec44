"""Takes a query to the agents that it is for."""

from collections.abc import Mapping
from typing import Any

from agentctl.core.errors import BadInput
from agentctl.core.home import Home
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import Query
from agentctl.verbs.table import answer


def ask(agent: str, query: Query, labels: Mapping[str, str]) -> Answer[Any]:
    if agent not in ("self", "all") or labels:
        raise BadInput(
            f"cannot find agent {agent!r}",
            hint="use `self` to read your own history",
            code="unknown_agent",
        )
    return answer(Home.of_caller(), query)
