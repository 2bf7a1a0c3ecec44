"""Whose budget a model call comes from, and what their run has spent so far."""

from collections.abc import Callable

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.model.budget import check_budget, recent_calls
from agentctl.store.journal.spend import SpentCall
from agentctl.store.ledger.roster import LiveEntry
from agentctl.store.ledger.settings import Settings, no_looser_than, settings_from


class Spender:
    def __init__(self, home: Home, seconds: float) -> None:
        """`home.env` holds the settings that are in effect."""
        self.home = home
        self._settings = settings_from(home.env)
        self._entry = LiveEntry(home.path, home.agent)
        self._last_read: Settings | None = None
        self.problems = Problems(home.agent, seconds, is_writer=True)
        self.backs_off = True
        # Whether its calls are made on the login of the session that started it. None leaves
        # that to the task: a review's are.
        self.by_hook: bool | None = None
        self.calls = 0
        self.tokens = 0
        self.on_call: Callable[[], object] = lambda: None

    @property
    def settings(self) -> Settings:
        """An entry that is made stricter holds a run that is under way. Raises if it is broken."""
        if (entry := self._entry.now()) and entry is not self._last_read:
            # One that has been unset meanwhile is back at its default.
            keys = {*entry.given(), *(self._last_read.given() if self._last_read else ())}
            self._settings = no_looser_than(self._settings, {it: getattr(entry, it) for it in keys})
            self._last_read = entry
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings, self._last_read = settings, None

    def check_room_for(self, task: str) -> None:
        """Whether one more call fits the budget, before work goes into the background."""
        wanted = SpentCall(id="", phase="started", task=task, model=None, tokens=1)
        check_budget(recent_calls(self.home.path, self.problems), self.settings, wanted)
