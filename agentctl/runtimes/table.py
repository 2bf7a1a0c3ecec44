"""Each runtime's row: what is true of it, and its parts.

A part is imported when it is first asked for, so that a command pays only for those that it uses.
mypy checks each module against the protocol that it is returned as.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes import claude, codex, copilot, cursor, hermes, opencode, pi
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.authoring import Authoring
    from agentctl.runtimes.calls import Calls
    from agentctl.runtimes.checkup import Checkup
    from agentctl.runtimes.database import StoredSessions
    from agentctl.runtimes.hook_events import HookEvents
    from agentctl.runtimes.knowledge import Knowledge
    from agentctl.runtimes.setup import Setup
    from agentctl.runtimes.transcripts import LineSessions, LinkedSessions


class Claude(Runtime):
    name = "claude"
    history_pattern = r"\.claude/projects"
    default_skill_model = "claude-haiku-4-5"
    retention_setting = "cleanupPeriodDays"
    root = staticmethod(claude.root)

    @property
    def sessions(self) -> LineSessions:
        from agentctl.runtimes.claude import sessions

        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.claude import knowledge

        return knowledge

    @property
    def setup(self) -> Setup:
        from agentctl.runtimes.claude import setup

        return setup

    @property
    def calls(self) -> Calls:
        from agentctl.runtimes.claude import calls

        return calls

    @property
    def authoring(self) -> Authoring:
        from agentctl.runtimes.claude import authoring

        return authoring

    @property
    def hook_events(self) -> HookEvents:
        from agentctl.runtimes.claude import hook_events

        return hook_events

    @property
    def checkup(self) -> Checkup:
        from agentctl.runtimes.claude import checkup

        return checkup


class Pi(Runtime):
    name = "pi"
    history_pattern = r"\.pi/agent/sessions"
    root = staticmethod(pi.root)

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(pi.SESSION_DIR_VARIABLE))

    @property
    def sessions(self) -> LineSessions:
        from agentctl.runtimes.pi import sessions

        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.pi import knowledge

        return knowledge

    @property
    def setup(self) -> Setup:
        from agentctl.runtimes.pi import setup

        return setup

    @property
    def calls(self) -> Calls:
        from agentctl.runtimes.pi import calls

        return calls

    @property
    def authoring(self) -> Authoring:
        from agentctl.runtimes.pi import authoring

        return authoring

    @property
    def hook_events(self) -> HookEvents:
        from agentctl.runtimes.pi import hook_events

        return hook_events

    @property
    def checkup(self) -> Checkup:
        from agentctl.runtimes.pi import checkup

        return checkup


class Hermes(Runtime):
    name = "hermes"
    history_pattern = r"\.hermes/state\.db|^session_search(\n|$)"
    retention_setting = "sessions.retention_days"
    root = staticmethod(hermes.root)
    # Its own scheduler may run one prompt every few minutes, which would outvote all other work.
    mines_cron = False

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(hermes.SKILL_DIR_VARIABLE))

    @property
    def sessions(self) -> LineSessions:
        from agentctl.runtimes.hermes import sessions

        _also: StoredSessions = sessions
        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.hermes import knowledge

        return knowledge

    @property
    def setup(self) -> Setup:
        from agentctl.runtimes.hermes import setup

        return setup

    @property
    def calls(self) -> Calls:
        from agentctl.runtimes.hermes import calls

        return calls

    @property
    def authoring(self) -> Authoring:
        from agentctl.runtimes.hermes import authoring

        return authoring

    @property
    def hook_events(self) -> HookEvents:
        from agentctl.runtimes.hermes import hook_events

        return hook_events

    @property
    def checkup(self) -> Checkup:
        from agentctl.runtimes.hermes import checkup

        return checkup


class Codex(Runtime):
    name = "codex"
    history_pattern = r"\.codex/(archived_)?sessions"
    root = staticmethod(codex.root)

    @property
    def sessions(self) -> LineSessions:
        from agentctl.runtimes.codex import sessions

        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.codex import knowledge

        return knowledge

    @property
    def setup(self) -> Setup:
        from agentctl.runtimes.codex import setup

        return setup

    @property
    def calls(self) -> Calls:
        from agentctl.runtimes.codex import calls

        return calls

    @property
    def authoring(self) -> Authoring:
        from agentctl.runtimes.codex import authoring

        return authoring

    @property
    def checkup(self) -> Checkup:
        from agentctl.runtimes.codex import checkup

        return checkup


class Opencode(Runtime):
    name = "opencode"
    history_pattern = r"/opencode(-[\w.-]+)?\.db"
    root = staticmethod(opencode.root)

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or os.path.lexists(opencode.data_folder(home))

    @property
    def sessions(self) -> StoredSessions:
        from agentctl.runtimes.opencode import sessions

        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.opencode import knowledge

        return knowledge

    @property
    def setup(self) -> Setup:
        from agentctl.runtimes.opencode import setup

        return setup

    @property
    def calls(self) -> Calls:
        from agentctl.runtimes.opencode import calls

        return calls

    @property
    def authoring(self) -> Authoring:
        from agentctl.runtimes.opencode import authoring

        return authoring


class Copilot(Runtime):
    name = "copilot"
    history_pattern = r"\.copilot/session-(state|store)"
    is_read_only = True
    root = staticmethod(copilot.root)

    @property
    def sessions(self) -> LinkedSessions:
        from agentctl.runtimes.copilot import sessions

        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.copilot import knowledge

        return knowledge


class Cursor(Runtime):
    name = "cursor"
    history_pattern = r"/agent-transcripts"
    is_read_only = True
    root = staticmethod(cursor.root)

    @property
    def sessions(self) -> LinkedSessions:
        from agentctl.runtimes.cursor import sessions

        _also: StoredSessions = sessions
        return sessions

    @property
    def knowledge(self) -> Knowledge:
        from agentctl.runtimes.cursor import knowledge

        return knowledge
