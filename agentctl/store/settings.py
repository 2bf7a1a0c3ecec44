"""The loop's settings, from the variables that `apply` renders."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from agentctl.core.errors import BadInput

MAX_TUNE_MINUTES = 240
DAYS_VARIABLE = "AGENTCTL_RECALL_DAYS"
DEFAULT_DAYS = 365

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Hours = Annotated[int, Meta(ge=0, le=10**6)]
Complexity = Annotated[int, Meta(ge=1, le=10)]
Minutes = Annotated[int, Meta(ge=1, le=MAX_TUNE_MINUTES)]


class Settings(Struct, frozen=True, kw_only=True):
    review_every: Positive = field(name="AGENTCTL_REVIEW_EVERY", default=10)
    model_command: str | None = field(name="AGENTCTL_MODEL_COMMAND", default=None)
    model_timeout: Positive = field(name="AGENTCTL_MODEL_TIMEOUT", default=120)
    daily_calls: Count = field(name="AGENTCTL_DAILY_CALLS", default=100)
    daily_tokens: Count = field(name="AGENTCTL_DAILY_TOKENS", default=1_000_000)
    adopt: Literal["auto", "review"] = field(name="AGENTCTL_ADOPT", default="auto")
    tune_adopt: Literal["auto", "review"] = field(name="AGENTCTL_TUNE_ADOPT", default="review")
    dream_schedule: str = field(name="DREAM_SCHEDULE", default="0 3 * * *")
    max_new_skills: Count = field(name="DREAM_MAX_NEW_SKILLS", default=3)
    max_skills: Count = field(name="DREAM_MAX_SKILLS", default=60)
    memory_chars: Positive = field(name="DREAM_MEMORY_CHARS", default=8000)
    profile_chars: Positive = field(name="DREAM_PROFILE_CHARS", default=2000)
    stale_days: Positive = field(name="DREAM_STALE_DAYS", default=30)
    archive_days: Positive = field(name="DREAM_ARCHIVE_DAYS", default=90)
    merge_weekly: bool = field(name="DREAM_MERGE_WEEKLY", default=False)
    mcp: bool = field(name="AGENTCTL_MCP", default=False)
    recall_days: Positive = field(name=DAYS_VARIABLE, default=DEFAULT_DAYS)
    lookback_hours: Hours = field(name="DREAM_LOOKBACK_HOURS", default=24)
    mine_cron: bool | None = field(name="DREAM_MINE_CRON", default=None)
    # One a line.
    skill_registries: str = field(name="DREAM_SKILL_REGISTRIES", default="")
    preferences: str = field(name="DREAM_PREFERENCES", default="")
    tune_nightly: bool = field(name="AGENTCTL_TUNE_NIGHTLY", default=False)
    tune_calls: Count = field(name="DREAM_TUNE_CALLS", default=300)
    tune_minutes: Minutes = field(name="DREAM_TUNE_MINUTES", default=30)
    tune_regressions: bool = field(name="DREAM_TUNE_REGRESSIONS", default=True)
    mempalace: bool = field(name="DREAM_MEMPALACE", default=False)
    mempalace_command: str = field(name="DREAM_MEMPALACE_COMMAND", default="mempalace-mcp")
    mempalace_drawers: Count = field(name="DREAM_MEMPALACE_DRAWERS", default=400)
    pr_on_complete: bool = field(name="DREAM_PR_ON_COMPLETE", default=False)
    pr_repo: str | None = field(name="DREAM_PR_REPO", default=None)
    pr_folder: str = field(name="DREAM_PR_FOLDER", default="skills")
    think_auto: bool = field(name="DREAM_AUTO_ENABLED", default=False)
    think_autostart: bool = field(name="DREAM_AUTO_AUTOSTART", default=True)
    think_min_complexity: Complexity = field(name="DREAM_AUTO_MIN_COMPLEXITY", default=7)
    think_max_inject: Count = field(name="DREAM_AUTO_MAX_INJECT", default=3)
    think_verbose: bool = field(name="DREAM_AUTO_VERBOSE", default=False)


_SWITCHES = {each.encode_name for each in msgspec.structs.fields(Settings) if each.type is bool}
_SWITCH_WORDS = {"on": "true", "yes": "true", "off": "false", "no": "false"}


def settings_from(env: Mapping[str, str]) -> Settings:
    try:
        given = {name: value.strip() for name, value in env.items() if value.strip()}
        for name in _SWITCHES & given.keys():
            given[name] = _SWITCH_WORDS.get(given[name].lower(), given[name])
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        name = place.rstrip("`")
        raise BadInput(
            f"cannot use {env.get(name)!r} for {name}: {cause.lower()}",
            hint="unset the variable, or set its key with `agentctl agents set` and apply",
        ) from error
