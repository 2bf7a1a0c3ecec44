"""What the ledger says of an agent and of a host. A key that is not set takes its default later."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from agentctl.core.errors import did_you_mean
from agentctl.store.ledger.fields import (
    Command,
    Count,
    Joined,
    Line,
    Listed,
    Login,
    Lower,
    Name,
    Place,
    Positive,
    Prose,
    Registry,
    Schedule,
    ScheduleOrOff,
    Section,
    Versioned,
    Word,
)

Adoption = Annotated[Literal["auto", "review"], Lower]


class Job(Section):
    name: Name
    schedule: Schedule
    prompt: Prose
    model: Word | None = None
    timeout: Positive | None = None


class AgentEntry(Versioned):
    runtime: Annotated[str, Lower] | None = None
    user: Login | None = None
    host: Name | None = None
    admin: bool = False
    labels: dict[Name, Line] = Field(default_factory=dict)
    workspace: Place | None = None
    runtime_home: Place | None = None
    runtime_command: Command | None = None
    env_file: Place | None = None

    model: Word | None = None
    skill_model: Word | None = None
    cron_model: Word | None = None
    crons: Annotated[tuple[Job, ...], Field(max_length=200)] = ()

    # Each of these is a field of the loop's `Settings`, which holds its default.
    dream_schedule: ScheduleOrOff | None = None
    adopt: Adoption | None = None
    tune_adopt: Adoption | None = None
    review_every: Positive | None = None
    model_command: Command | None = None
    model_timeout: Positive | None = None
    daily_calls: Count | None = None
    daily_tokens: Count | None = None
    max_new_skills: Count | None = None
    max_skills: Count | None = None
    memory_chars: Positive | None = None
    profile_chars: Positive | None = None
    stale_days: Positive | None = None
    archive_days: Positive | None = None
    merge_weekly: bool | None = None
    mcp: bool | None = None
    recall_days: Positive | None = None
    lookback_hours: Annotated[int, Field(ge=0, le=10**6)] | None = None
    mine_cron: bool | None = None
    skill_registries: Annotated[tuple[Registry, ...], Field(max_length=20), Listed] | None = None
    preferences: Annotated[Prose, Field(max_length=8000), Joined] | None = None
    tune_nightly: bool | None = None
    tune_calls: Count | None = None
    tune_minutes: Annotated[int, Field(ge=1, le=240)] | None = None
    tune_regressions: bool | None = None
    mempalace: bool | None = None
    mempalace_command: Command | None = None
    mempalace_drawers: Count | None = None
    pr_on_complete: bool | None = None
    pr_repo: Place | None = None
    pr_folder: Line | None = None
    think_auto: bool | None = None
    think_autostart: bool | None = None
    think_min_complexity: Annotated[int, Field(ge=1, le=10)] | None = None
    think_max_inject: Annotated[int, Field(ge=0, le=5)] | None = None
    think_verbose: bool | None = None

    @field_validator("runtime")
    @classmethod
    def _is_known(cls, runtime: str, info: ValidationInfo) -> str:
        if (known := info.context) and runtime not in known:
            nearest = did_you_mean(runtime, known) or f"; use one of {', '.join(known)}"
            raise ValueError(f"there is no runtime {runtime[:80]!r}{nearest}")
        return runtime

    @field_validator("crons")
    @classmethod
    def _have_their_own_names(cls, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        for name, count in Counter(job.name for job in jobs).most_common(1):
            if count > 1:
                raise ValueError(f"two jobs are named {name!r}")
        return jobs


class HostEntry(Versioned):
    """`roster.Host` holds the defaults."""

    address: Word | None = None
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    transport: Annotated[Literal["paramiko", "openssh"], Lower] | None = None
    ssh_user: Login | None = None
    relay_user: Login | None = None
    command: Command | None = None


class ThisHostEntry(Versioned):
    """`roster.ThisHost` holds the defaults."""

    name: Name | None = None
    peers: tuple[Name, ...] = ()
    relay_user: Login | None = None
    operator_group: Login | None = None
