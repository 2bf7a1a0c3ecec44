"""Each runtime's row: what is true of it, and its parts."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import claude, codex, copilot, cursor, eve, gemini, hermes, opencode, pi

if TYPE_CHECKING:
    from agentctl.core.events import Lane
    from agentctl.runtimes.access import Access
    from agentctl.runtimes.advice import Advisor
    from agentctl.runtimes.authoring import Authoring
    from agentctl.runtimes.calls import Calls
    from agentctl.runtimes.checkup import Checkup
    from agentctl.runtimes.hook_events import HookEvents
    from agentctl.runtimes.knowledge import Knowledge
    from agentctl.runtimes.meter import Meter
    from agentctl.runtimes.rules import Rulebook
    from agentctl.runtimes.setup import Setup
    from agentctl.runtimes.transcripts import Sessions

ToolKind = Literal["shell", "read", "edit", "web"]
TOOL_KINDS: tuple[ToolKind, ...] = get_args(ToolKind)


class ReadOnlyRuntime(AgentctlError):
    code = "read_only_runtime"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"agentctl only reads {name}: it gets no hook, model, job, skill or memory",
            hint="`agentctl sessions` and the other verbs still answer for it",
        )


class Runtime(ABC):
    """A part is imported when it is first asked for, so that a command pays only for those that it
    uses. mypy checks each one against its protocol.
    """

    name: str
    default_skill_model: str | None = None
    # It has no setup, calls or authoring, and asking for one raises ReadOnlyRuntime.
    is_read_only = False
    # In release 0.1.0. Beside other runtimes, it is not called until `apply` has set it up.
    was_read_only = False
    # Whether agentctl can start it, for a job or a model call. If not, it has no `calls`.
    can_be_started = True
    # Whether one agent may serve many people. Its folder is then the project that the entry names.
    serves_many = False
    # The setting that says how long it keeps a transcript, if it deletes any.
    retention_setting: str | None = None
    # Whether its scheduled sessions are mined where nobody has said.
    mines_cron = True
    # A regular expression for a tool's name or arguments, when the call reads its earlier sessions.
    history_pattern: str
    # The variable that chooses among its folders, and what one has once it holds a session.
    folder_variable = ""
    history_name = "sessions"
    # Its names for each kind of tool, the usual one first.
    tools: ClassVar[Mapping[ToolKind, tuple[str, ...]]]
    # The seconds in a unit of a shell call's `timeout`, and the longest that a call which names
    # none can run.
    timeout_unit = 1.0
    longest_command = float("inf")

    @staticmethod
    @abstractmethod
    def root(home: Home) -> Path:
        """The runtime's own folder, wherever the ledger or its variables have moved it."""

    @property
    def has_calls(self) -> bool:
        return self.can_be_started and not self.is_read_only

    def is_present(self, home: Home) -> bool:
        return os.path.lexists(self.root(home))

    def has_history(self, home: Home) -> bool:
        return os.path.exists(self.root(home) / self.history_name)

    def profiles(self, folder: Path, problems: Problems) -> list[Path]:
        """The folders that the runtime itself keeps together with this one."""
        return []

    def in_folder(self, home: Home, folder: Path) -> Home:
        """The home as a session in that folder sees it."""
        env = dict(home.env)
        if (named := env.get(self.folder_variable)) and home.expand(named) != folder:
            del env[self.folder_variable]
        is_another = os.path.realpath(self.root(home)) != os.path.realpath(folder)
        return replace(
            home,
            env=env,
            runtime=self.name,
            runtime_home=folder,
            is_one_folder=True,
            is_another_account=home.is_another_account or is_another,
        )

    def is_mined(self, lane: "Lane", cron: bool | None) -> bool:
        """`cron` is the user's word on scheduled sessions, if they have given one."""
        return lane != "cron" or (self.mines_cron if cron is None else cron)

    @property
    def sessions(self) -> "Sessions":
        Part: type[Sessions]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.sessions import ClaudeSessions as Part
            case "eve":
                from agentctl.runtimes.eve.sessions import EveSessions as Part
            case "pi":
                from agentctl.runtimes.pi.sessions import PiSessions as Part
            case "hermes":
                from agentctl.runtimes.hermes.sessions import HermesSessions as Part
            case "codex":
                from agentctl.runtimes.codex.sessions import CodexSessions as Part
            case "opencode":
                from agentctl.runtimes.opencode.sessions import OpencodeSessions as Part
            case "copilot":
                from agentctl.runtimes.copilot.sessions import CopilotSessions as Part
            case "cursor":
                from agentctl.runtimes.cursor.sessions import CursorSessions as Part
            case "gemini":
                from agentctl.runtimes.gemini.sessions import GeminiSessions as Part
        return Part()

    @property
    def meter(self) -> "Meter | None":
        """None if it records no tokens."""
        Part: type[Meter]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.meter import ClaudeMeter as Part
            case "eve":
                from agentctl.runtimes.eve.meter import EveMeter as Part
            case "pi":
                from agentctl.runtimes.pi.meter import PiMeter as Part
            case "hermes":
                from agentctl.runtimes.hermes.meter import HermesMeter as Part
            case "codex":
                from agentctl.runtimes.codex.meter import CodexMeter as Part
            case "opencode":
                from agentctl.runtimes.opencode.meter import OpencodeMeter as Part
            case "copilot":
                from agentctl.runtimes.copilot.meter import CopilotMeter as Part
            case "gemini":
                from agentctl.runtimes.gemini.meter import GeminiMeter as Part
            case _:
                return None
        return Part()

    @property
    def knowledge(self) -> "Knowledge":
        part: Knowledge
        match self.name:
            case "claude":
                from agentctl.runtimes.claude import knowledge as part
            case "eve":
                from agentctl.runtimes.eve import knowledge as part
            case "pi":
                from agentctl.runtimes.pi import knowledge as part
            case "hermes":
                from agentctl.runtimes.hermes import knowledge as part
            case "codex":
                from agentctl.runtimes.codex import knowledge as part
            case "opencode":
                from agentctl.runtimes.opencode import knowledge as part
            case "copilot":
                from agentctl.runtimes.copilot import knowledge as part
            case "cursor":
                from agentctl.runtimes.cursor import knowledge as part
            case "gemini":
                from agentctl.runtimes.gemini import knowledge as part
        return part

    @property
    def setup(self) -> "Setup":
        Part: type[Setup]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.setup import ClaudeSetup as Part
            case "eve":
                from agentctl.runtimes.eve.setup import EveSetup as Part
            case "pi":
                from agentctl.runtimes.pi.setup import PiSetup as Part
            case "hermes":
                from agentctl.runtimes.hermes.setup import HermesSetup as Part
            case "codex":
                from agentctl.runtimes.codex.setup import CodexSetup as Part
            case "opencode":
                from agentctl.runtimes.opencode.setup import OpencodeSetup as Part
            case "copilot":
                from agentctl.runtimes.copilot.setup import CopilotSetup as Part
            case _:
                raise ReadOnlyRuntime(self.name)
        return Part()

    @property
    def rulebook(self) -> "type[Rulebook]":
        Part: type[Rulebook]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.rules import ClaudeRules as Part
            case "eve":
                from agentctl.runtimes.eve.rules import EveRules as Part
            case "pi":
                from agentctl.runtimes.pi.rules import PiRules as Part
            case "hermes":
                from agentctl.runtimes.hermes.rules import HermesRules as Part
            case "codex":
                from agentctl.runtimes.codex.rules import CodexRules as Part
            case "opencode":
                from agentctl.runtimes.opencode.rules import OpencodeRules as Part
            case "copilot":
                from agentctl.runtimes.copilot.rules import CopilotRules as Part
            case _:
                from agentctl.runtimes.rules import NoRules as Part
        return Part

    @property
    def advisor(self) -> "type[Advisor] | None":
        Part: type[Advisor]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.advisor import ClaudeAdvisor as Part
            case "hermes":
                from agentctl.runtimes.hermes.advisor import HermesAdvisor as Part
            case "codex":
                from agentctl.runtimes.codex.advisor import CodexAdvisor as Part
            case "opencode":
                from agentctl.runtimes.opencode.advisor import OpencodeAdvisor as Part
            case "copilot":
                from agentctl.runtimes.copilot.advisor import CopilotAdvisor as Part
            case _:
                return None
        return Part

    @property
    def calls(self) -> "Calls":
        part: Calls
        match self.name:
            case "claude":
                from agentctl.runtimes.claude import calls as part
            case "pi":
                from agentctl.runtimes.pi import calls as part
            case "hermes":
                from agentctl.runtimes.hermes import calls as part
            case "codex":
                from agentctl.runtimes.codex import calls as part
            case "opencode":
                from agentctl.runtimes.opencode import calls as part
            case "copilot":
                from agentctl.runtimes.copilot import calls as part
            case _:
                raise ReadOnlyRuntime(self.name)
        return part

    @property
    def access(self) -> "Access":
        Part: type[Access]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.access import ClaudeAccess as Part
            case "copilot":
                from agentctl.runtimes.copilot.access import CopilotAccess as Part
            case _:
                from agentctl.runtimes.access import Access as Part
        return Part()

    @property
    def authoring(self) -> "Authoring":
        Part: type[Authoring]
        match self.name:
            case "claude":
                from agentctl.runtimes.claude.authoring import ClaudeAuthoring as Part
            case "eve":
                from agentctl.runtimes.eve.authoring import EveAuthoring as Part
            case "pi":
                from agentctl.runtimes.pi.authoring import PiAuthoring as Part
            case "hermes":
                from agentctl.runtimes.hermes.authoring import HermesAuthoring as Part
            case "codex":
                from agentctl.runtimes.codex.authoring import CodexAuthoring as Part
            case "opencode":
                from agentctl.runtimes.opencode.authoring import OpencodeAuthoring as Part
            case "copilot":
                from agentctl.runtimes.copilot.authoring import CopilotAuthoring as Part
            case _:
                raise ReadOnlyRuntime(self.name)
        return Part()

    @property
    def checkup(self) -> "Checkup | None":
        part: Checkup
        match self.name:
            case "claude":
                from agentctl.runtimes.claude import checkup as part
            case "eve":
                from agentctl.runtimes.eve import checkup as part
            case "pi":
                from agentctl.runtimes.pi import checkup as part
            case "hermes":
                from agentctl.runtimes.hermes import checkup as part
            case "codex":
                from agentctl.runtimes.codex import checkup as part
            case _:
                return None
        return part

    @property
    def hook_events(self) -> "HookEvents | None":
        """None if it gets no hooks for background thinking."""
        from agentctl.runtimes.hook_events import HookEvents

        setup = None if self.is_read_only else self.setup
        return setup if isinstance(setup, HookEvents) else None


class Claude(Runtime):
    name = "claude"
    history_pattern = r"\.claude/projects"
    default_skill_model = claude.DEFAULT_SKILL_MODEL
    retention_setting = "cleanupPeriodDays"
    folder_variable = "CLAUDE_CONFIG_DIR"
    history_name = "projects"
    root = staticmethod(claude.root)
    tools: ClassVar = {
        "shell": ("Bash", "PowerShell", "BashOutput"),
        "read": ("Read", "NotebookRead"),
        "edit": ("Edit", "MultiEdit", "Write", "NotebookEdit"),
        "web": ("WebFetch", "WebSearch", "web_fetch", "web_search"),
    }
    timeout_unit, longest_command = 0.001, 600


class Pi(Runtime):
    name = "pi"
    history_pattern = r"\.pi/agent/sessions"
    folder_variable = "PI_CODING_AGENT_DIR"
    root = staticmethod(pi.root)
    tools: ClassVar = {
        "shell": ("bash",),
        "read": ("read",),
        "edit": ("edit", "write"),
    }

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(pi.SESSION_DIR_VARIABLE))


class Hermes(Runtime):
    name = "hermes"
    history_pattern = r"\.hermes/state\.db|^session_search(\n|$)"
    retention_setting = "sessions.retention_days"
    folder_variable = "HERMES_HOME"
    history_name = "state.db"
    root = staticmethod(hermes.root)
    tools: ClassVar = {
        "shell": ("terminal", "process"),
        "read": ("read_file",),
        "edit": ("patch", "write_file"),
        "web": ("web_search", "web_extract", "browser_navigate", "browser_snapshot"),
    }
    # Its own scheduler may run one prompt every few minutes, which would outvote all other work.
    mines_cron = False

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(hermes.SKILL_DIR_VARIABLE))

    def profiles(self, folder: Path, problems: Problems) -> list[Path]:
        return hermes.profiles(folder, problems)


class Codex(Runtime):
    name = "codex"
    history_pattern = r"\.codex/(archived_)?sessions"
    folder_variable = "CODEX_HOME"
    root = staticmethod(codex.root)
    tools: ClassVar = {
        "shell": (
            "exec_command",
            "write_stdin",
            "shell",
            "shell_command",
            "local_shell",
            "container.exec",
        ),
        "read": ("read_file", "view_image"),
        "edit": ("apply_patch",),
        "web": ("web_search",),
    }
    timeout_unit = 0.001


class Opencode(Runtime):
    name = "opencode"
    history_pattern = r"/opencode(-[\w.-]+)?\.db"
    folder_variable = opencode.CONFIG_DIR_VARIABLE
    root = staticmethod(opencode.root)
    tools: ClassVar = {
        "shell": ("bash",),
        "read": ("read",),
        "edit": ("edit", "write", "multiedit", "apply_patch", "patch"),
        "web": ("webfetch", "websearch"),
    }
    timeout_unit, longest_command = 0.001, 120

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or os.path.lexists(opencode.data_folder(home))

    def has_history(self, home: Home) -> bool:
        return os.path.exists(opencode.data_folder(home) / "opencode.db")


class Eve(Runtime):
    name = "eve"
    history_pattern = r"/agentctl/eve/sessions"
    can_be_started = False
    serves_many = True
    root = staticmethod(eve.root)
    tools: ClassVar = {
        "shell": ("bash",),
        "read": ("read_file",),
        "edit": ("write_file", "edit_file"),
        "web": ("web_fetch", "web_search"),
    }

    def is_present(self, home: Home) -> bool:
        return os.path.lexists(eve.data_folder(home.path))

    def has_history(self, home: Home) -> bool:
        return os.path.exists(eve.data_folder(home.path) / self.history_name)


class Copilot(Runtime):
    name = "copilot"
    history_pattern = r"\.copilot/session-(state|store)"
    was_read_only = True
    folder_variable = "COPILOT_HOME"
    history_name = "session-state"
    root = staticmethod(copilot.root)
    tools: ClassVar = {
        "shell": ("bash", "powershell", "read_bash", "write_bash"),
        "read": ("view",),
        "edit": ("edit", "create", "apply_patch"),
        "web": ("web_fetch", "web_search"),
    }


class Cursor(Runtime):
    name = "cursor"
    history_pattern = r"/agent-transcripts"
    is_read_only = True
    history_name = "projects"
    root = staticmethod(cursor.root)
    tools: ClassVar = {
        "shell": ("Shell", "run_terminal_cmd"),
        "read": ("Read", "ReadFile", "read_file"),
        "edit": (
            "StrReplace",
            "Write",
            "Delete",
            "EditNotebook",
            "ApplyPatch",
            "edit_file",
            "search_replace",
        ),
        "web": ("WebFetch", "WebSearch"),
    }


class Gemini(Runtime):
    name = "gemini"
    history_pattern = r"\.gemini/tmp/[^/\s]+/chats"
    is_read_only = True
    folder_variable = gemini.HOME_VARIABLE
    history_name = "tmp"
    root = staticmethod(gemini.root)
    tools: ClassVar = {
        "shell": ("run_shell_command",),
        "read": ("read_file", "read_many_files"),
        "edit": ("replace", "write_file"),
        "web": ("web_fetch", "google_web_search"),
    }
    # Nothing tells a slow command from a wait for a person's approval.
    longest_command = 0

    def is_present(self, home: Home) -> bool:
        return gemini.has_chats(home)

    has_history = is_present
