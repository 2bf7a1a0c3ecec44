"""What the ledger says of an agent and of a host."""

from typing import Annotated, Literal

from msgspec import field

from agentctl.core.errors import did_you_mean
from agentctl.store.ledger.checking import Section, Versioned
from agentctl.store.ledger.fields import (
    Command,
    Line,
    Login,
    Name,
    Place,
    Positive,
    Prose,
    Schedule,
    Word,
    at_most,
    between,
)
from agentctl.store.ledger.rights import Permissions, Selector
from agentctl.store.ledger.settings import Settings

# The keys of `RUNTIMES`, which is a layer above. A test holds the two equal.
RUNTIME_NAMES = (
    "claude",
    "pi",
    "hermes",
    "codex",
    "opencode",
    "eve",
    "copilot",
    "cursor",
    "gemini",
)
RELAY_USER = "agentctl-relay"


class Job(Section, frozen=True, kw_only=True):
    name: Name
    schedule: Schedule
    prompt: Prose
    model: Word | None = None
    timeout: Positive | None = None


def _known_runtime(typed: str) -> str:
    if (name := typed.lower()) not in RUNTIME_NAMES:
        nearest = did_you_mean(name, RUNTIME_NAMES) or f"; use one of {', '.join(RUNTIME_NAMES)}"
        raise ValueError(f"there is no runtime {name[:80]!r}{nearest}")
    return name


def _named_apart(jobs: tuple[Job, ...]) -> tuple[Job, ...]:
    names = [job.name for job in jobs]
    if len(set(names)) < len(names):
        raise ValueError(f"two jobs are named {max(names, key=names.count)!r}")
    return jobs


class AgentEntry(Settings, frozen=True, kw_only=True):
    """`agents/<name>.yaml`. A setting that is read from here is one that no variable overrides."""

    runtime: Annotated[str, _known_runtime] | None = None
    user: Login | None = None
    host: Name | None = None
    admin: bool = False
    reads: Selector | None = None
    labels: dict[Name, Line] = field(default_factory=dict)
    workspace: Place | None = None
    runtime_home: Place | None = None
    runtime_command: Command | None = None
    env_file: Place | None = None

    model: Word | None = None
    skill_model: Word | None = None
    cron_model: Word | None = None
    crons: Annotated[tuple[Job, ...], at_most(200, "jobs"), _named_apart] = ()
    permissions: Permissions | None = None

    def __post_init__(self) -> None:
        if self.admin and self.reads:
            raise ValueError("`admin` reads every agent and `reads` only some; unset one of them")


class OwnEntry(AgentEntry, frozen=True, kw_only=True):
    """A user's own `self.yaml`, in which these may have been typed as paths from the home."""

    workspace: Line | None = None
    runtime_home: Line | None = None


class HostEntry(Versioned, frozen=True, kw_only=True):
    """Another machine of the fleet: `hosts/<name>.yaml`."""

    address: Word | None = None
    port: Annotated[int, between(1, 65535)] | None = None
    transport: Literal["paramiko", "openssh"] = "paramiko"
    # The operator's login there, for `apply` and enrolment. Reads never use it.
    ssh_user: Login | None = None
    relay_user: Login = RELAY_USER
    command: Command = "agentctl"


class Host(HostEntry, frozen=True, kw_only=True):
    # From the file's name.
    name: str


class ThisHostEntry(Versioned, frozen=True, kw_only=True):
    """`host.yaml`, which enrolment writes. A lone machine needs none."""

    name: Name | None = None
    # The hosts whose relayed queries are answered.
    peers: tuple[Name, ...] = ()
    relay_user: Login = RELAY_USER
    operator_group: Login = "agentctl"
