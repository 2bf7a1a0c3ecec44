"""The agent that is learning, as each stage of the loop sees it."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.learn.limits import limits_from
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import DEFAULT_TIMEOUT
from agentctl.verbs.table import answer, make_query


class Learner:
    def __init__(self, home: Home, *, seconds: float = 600, dry_run: bool = False) -> None:
        """`home.env` holds the settings that are in effect. A dry run must write nothing."""
        self.home = home
        self.limits = limits_from(home.env)
        self.problems = Problems(home.agent, seconds)
        self.dry_run = dry_run
        # What this run has spent.
        self.calls = 0
        self.tokens = 0

    def ask(self, verb: str, *, workspace: str | None = None, **options: object) -> Answer[Any]:
        """The loop has no reader of its own. An answer with `errors` may be missing items."""
        self.problems.check_deadline()
        timeout = min(DEFAULT_TIMEOUT * 5, max(0.001, self.problems.seconds_left()))
        home = replace(self.home, workspace=Path(workspace)) if workspace else self.home
        return answer(home, make_query(verb, {**options, "timeout": timeout}))
