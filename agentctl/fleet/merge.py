"""Putting many agents' answers together, in one order and under one limit."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from agentctl.core.errors import EXIT_BAD_INPUT, AgentctlError
from agentctl.core.problems import (
    NO_EDITS,
    OUTSIDE_RETENTION,
    UNKNOWN_FORMAT,
    UNKNOWN_PROJECT,
    UNREAD_HISTORY,
    Problem,
)
from agentctl.core.process import too_much_output
from agentctl.fleet import wire
from agentctl.fleet.hints import place_advice
from agentctl.runtimes.tools import NAMED_OTHERWISE
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.queries import Query
from agentctl.verbs.rows import Hit, NewEvents, Row
from agentctl.verbs.table import in_order

# Of many agents only one has a given session, run or lesson. That the rest do not is no news.
_NOT_HERE = (
    "unknown_session",
    "unknown_run",
    "unknown_candidate",
    "unknown_skill",
    NO_EDITS,
    UNKNOWN_PROJECT,
)
# Of a kind of warning that every agent of a fleet may have.
_SHOWN = 2


def _shortened(warnings: list[Problem], code: str) -> list[Problem]:
    """A host's own summary may be among them, so the count is a least one."""
    alike = [it for it in warnings if it.code == code]
    if len(alike) <= _SHOWN + 1:
        return warnings
    more = f"and at least {len(alike) - _SHOWN} more of this kind; ask one agent to see all its own"
    others = [it for it in warnings if it.code != code]
    return [*others, *alike[:_SHOWN], Problem(alike[_SHOWN].agent, code, more)]


def _rows_in(item: Any) -> Sequence[Row]:
    if isinstance(item, Hit):
        return [*(item.before or ()), *(item.after or ())]
    if isinstance(item, NewEvents):
        return item.events
    return [item.candidate, *item.events] if hasattr(item, "proposal") else ()


class Merge:
    def __init__(self, query: Query, asked: int) -> None:
        self._query = query
        self._answer: Answer[Any] = Answer(agents=AgentCounts(asked=asked, answered=0))
        self._failures: list[tuple[str, AgentctlError]] = []
        self._bytes = 0

    def add(
        self,
        names: Sequence[str],
        outcome: bytes | AgentctlError,
        sender: str,
        host: str | None = None,
    ) -> None:
        """Take what a worker or a host sent for these agents, or why it sent nothing."""
        try:
            if isinstance(outcome, AgentctlError):
                raise outcome
            self.take(names, outcome, sender, host)
        except AgentctlError as error:
            self._failures += [(name, error) for name in names]

    def result(self) -> Answer[Any]:
        answer, failures = self._answer, self._failures
        if not answer.agents.answered and failures:
            # A bad pattern is as bad here as on `self`.
            if all(error.exit_status == EXIT_BAD_INPUT for _, error in failures):
                raise min(failures, key=lambda it: (it[1].code in _NOT_HERE, it[0]))[1]
        elif answer.items:
            answer.warnings = [each for each in answer.warnings if each.code not in _NOT_HERE]
        for name, error in failures:
            if error.code in _NOT_HERE:
                answer.agents.answered += 1
            else:
                answer.errors.append(Problem(name, error.code, error.message, error.hint))
        answer.errors.sort(key=attrgetter("agent"))
        answer.warnings.sort(key=attrgetter("agent"))
        # It is about the query, so once is enough.
        hint = next((it for it in answer.warnings if it.code == NAMED_OTHERWISE), None)
        answer.warnings = [it for it in answer.warnings if it.code != NAMED_OTHERWISE or it is hint]
        if answer.agents.asked > 1:
            for code in (
                UNREAD_HISTORY,
                UNKNOWN_FORMAT,
                OUTSIDE_RETENTION,
                UNKNOWN_PROJECT,
                NO_EDITS,
            ):
                answer.warnings = _shortened(answer.warnings, code)
        self._cut()
        return answer

    def warn(self, warning: Problem) -> None:
        self._answer.warnings.append(warning)

    def take(
        self, names: Sequence[str], reply: bytes, sender: str, host: str | None = None
    ) -> None:
        """Raises if the reply cannot be used, and then takes none of it."""
        part = wire.read_answer(reply, self._query, sender, names[0])
        # The sender may lie, but only about the agents that it was asked for.
        inner = [row for item in part.items for row in _rows_in(item)]
        speaks_for = {each.agent for each in (*part.items, *inner, *part.errors, *part.warnings)}
        if strangers := speaks_for.difference(names):
            raise AgentctlError(
                f"{sender} answered for {min(strangers)[:80]!r}, which it was not asked about",
                hint="it may have been tampered with; look into it before you trust it again",
                code="bad_answer",
            )
        if not self._query.limit:
            if self._bytes + len(reply) > wire.MAX_REPLY:
                raise too_much_output(wire.MAX_REPLY)
            self._bytes += len(reply)
        if host:
            place_advice(part, host)
        self._answer.items += part.items
        self._answer.truncated |= part.truncated
        self._answer.errors += part.errors
        self._answer.warnings += part.warnings
        self._answer.agents.answered += max(0, min(part.agents.answered, len(names)))
        if self._query.limit:
            self._cut()

    def _cut(self) -> None:
        # By agent first, so that ties do not depend on who answered sooner.
        self._answer.items.sort(key=attrgetter("agent"))
        self._answer.items, was_cut = in_order(self._answer.items, self._query)
        self._answer.truncated |= was_cut
