"""The checks that `doctor` makes in one home."""

import shlex

from agentctl.health.facts import Facts
from agentctl.verbs.health_rows import Check, CheckRow, Result


class Chart:
    """The results for one agent."""

    def __init__(self, facts: Facts, login: str) -> None:
        self.facts = facts
        self.rows: list[CheckRow] = []
        self.apply = facts.command("apply AGENT")
        self._login = login

    def as_agent(self, command: str) -> str:
        """In backticks. Root must not open a path in an agent's home."""
        if self.facts.home.agent == "self":
            return f"`{command}`"
        return f"`sudo -u {shlex.quote(self._login)} {command}`"

    def add(self, check: Check, result: Result, message: str, fix: str | None = None) -> None:
        agent, shown = self.facts.home.agent, self.facts.shown
        if fix:
            fix = self.facts.personal(fix.replace("`$EDITOR", self.as_agent("$EDITOR")[:-1]))
        self.rows.append(
            CheckRow(agent=agent, check=check, result=result, message=shown(message), fix=fix)
        )

    def otherwise(self, check: Check, result: Result, message: str) -> None:
        """What to say of a check that has found nothing wrong."""
        if not any(row.check == check for row in self.rows):
            self.add(check, result, message)
