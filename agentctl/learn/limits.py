"""The loop's settings, from the variables that `apply` renders."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from agentctl.core.errors import BadInput

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Limits(Struct, frozen=True, kw_only=True):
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


def limits_from(env: Mapping[str, str]) -> Limits:
    try:
        given = {name: value.strip() for name, value in env.items() if value.strip()}
        return msgspec.convert(given, Limits, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        name = place.rstrip("`")
        raise BadInput(
            f"cannot use {env.get(name)!r} for {name}: {cause.lower()}",
            hint="unset the variable, or set its key with `agentctl agents set` and apply",
        ) from error
