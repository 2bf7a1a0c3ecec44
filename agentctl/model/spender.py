"""Whose budget a model call comes from, and what their run has spent so far."""

from collections.abc import Callable

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.store.ledger.settings import settings_from


class Spender:
    def __init__(self, home: Home, seconds: float) -> None:
        """`home.env` holds the settings that are in effect."""
        self.home = home
        self.settings = settings_from(home.env)
        self.problems = Problems(home.agent, seconds, is_writer=True)
        self.backs_off = True
        # Whether its calls are made on the login of the session that started it.
        self.by_hook = False
        self.calls = 0
        self.tokens = 0
        self.on_call: Callable[[], object] = lambda: None
