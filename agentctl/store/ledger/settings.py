"""The loop's settings. Each is a key of an agent's entry, a variable, and a row of docs/ledger.md.

After a change here, run `python -m agentctl.cli.reference` to write those rows.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from agentctl.core.errors import BadInput
from agentctl.store.ledger.checking import Versioned, is_section, keys_of, read_key, shape_of
from agentctl.store.ledger.fields import (
    Command,
    Count,
    Joined,
    Line,
    Listed,
    Place,
    Positive,
    Prose,
    Registry,
    ScheduleOrOff,
    Speaker,
    at_most,
    between,
    shell_words,
)
from agentctl.store.ledger.prices import Prices

MAX_TUNE_MINUTES = 240

Adoption = Literal["auto", "review"]


class Setting(NamedTuple):
    variable: str
    meaning: str
    # Whether a person sees a change first is the ledger's to say. A session can export anything.
    ledger_only: bool = False
    # In place of the key's checks. A script may give a relative path, or a command of many lines.
    read_variable: Callable[[Any], Any] | None = None
    # Marks a safety setting: of two values, the one that allows less. Nothing loosens an entry's.
    stricter: Callable[[Any, Any], Any] | None = None
    # It only concerns reading, so what `apply` rendered never stands in for an entry's silence.
    only_reads: bool = False
    # `apply` puts a hook, a server or a crontab line in for it.
    installs: bool = False


def _reviewed(one: Adoption, other: Adoption) -> Adoption:
    return "review" if "review" in (one, other) else "auto"


def _rarer(one: int, other: int) -> int:
    return max(one, other) if one and other else 0


def _both(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*one, *other)))


class Settings(Versioned, frozen=True, kw_only=True):
    dream_schedule: Annotated[
        ScheduleOrOff,
        Setting(
            "DREAM_SCHEDULE", "when the [dream-cycle](dreaming.md) runs, or `off`", installs=True
        ),
    ] = "0 3 * * *"
    dream_after_failures: Annotated[
        Count,
        Setting(
            "DREAM_AFTER_FAILURES",
            "failed tool calls in an hour that [start a night early](dreaming.md#early-nights); "
            "0 for never",
            ledger_only=True,
            stricter=_rarer,
        ),
    ] = 0
    adopt: Annotated[
        Adoption,
        Setting(
            "AGENTCTL_ADOPT",
            "`review` stages new skills and memory for a person",
            ledger_only=True,
            stricter=_reviewed,
        ),
    ] = "auto"
    tune_adopt: Annotated[
        Adoption,
        Setting(
            "AGENTCTL_TUNE_ADOPT",
            "`auto` applies the edits that pass [the gate](tuning.md)",
            ledger_only=True,
            stricter=_reviewed,
        ),
    ] = "review"
    exclude_projects: Annotated[
        tuple[Place, ...],
        Listed,
        at_most(1000, "items"),
        Setting(
            "AGENTCTL_EXCLUDE_PROJECTS",
            "up to 1,000 folders whose sessions [nothing learns from](#excluded-projects)",
            stricter=_both,
        ),
    ] = ()
    owner: Annotated[
        Speaker | None,
        Setting(
            "AGENTCTL_OWNER",
            "of the people whom an [Eve](eve.md#the-owner) agent serves, the one it learns from",
            ledger_only=True,
            only_reads=True,
            installs=True,
        ),
    ] = None
    review_every: Annotated[
        Positive, Setting("AGENTCTL_REVIEW_EVERY", "turns between [reviews](reviews.md)")
    ] = 10
    model_command: Annotated[
        Command | None,
        Setting(
            "AGENTCTL_MODEL_COMMAND",
            "a program to call in place of the runtime",
            read_variable=shell_words,
        ),
    ] = None
    model_timeout: Annotated[
        Positive, Setting("AGENTCTL_MODEL_TIMEOUT", "seconds for one model call")
    ] = 120
    daily_calls: Annotated[
        Count, Setting("AGENTCTL_DAILY_CALLS", "model calls in any 24 hours", stricter=min)
    ] = 100
    daily_tokens: Annotated[
        Count, Setting("AGENTCTL_DAILY_TOKENS", "tokens in any 24 hours", stricter=min)
    ] = 1_000_000
    max_new_skills: Annotated[
        Count, Setting("DREAM_MAX_NEW_SKILLS", "new skills in a night", stricter=min)
    ] = 3
    max_skills: Annotated[
        Count, Setting("DREAM_MAX_SKILLS", "learned skills that are live at once", stricter=min)
    ] = 60
    memory_chars: Annotated[
        Positive, Setting("DREAM_MEMORY_CHARS", "characters of learned memory", stricter=min)
    ] = 8000
    profile_chars: Annotated[
        Positive,
        Setting("DREAM_PROFILE_CHARS", "characters of learned memory about the user", stricter=min),
    ] = 2000
    stale_days: Annotated[
        Positive, Setting("DREAM_STALE_DAYS", "idle days until a learned skill is stale")
    ] = 30
    archive_days: Annotated[
        Positive, Setting("DREAM_ARCHIVE_DAYS", "idle days until it is archived")
    ] = 90
    merge_weekly: Annotated[
        bool,
        Setting(
            "DREAM_MERGE_WEEKLY", "once a week, stage merges of near-duplicate skills", stricter=min
        ),
    ] = False
    mcp: Annotated[
        bool,
        Setting(
            "AGENTCTL_MCP",
            "register the [MCP server](mcp.md) with the runtime",
            stricter=min,
            installs=True,
        ),
    ] = False
    recall_days: Annotated[
        Positive,
        Setting(
            "AGENTCTL_RECALL_DAYS", "days that [recall](recall.md) keeps a message", only_reads=True
        ),
    ] = 365
    prices: Annotated[
        Prices,
        Setting(
            "AGENTCTL_PRICES",
            "[dollars for a million tokens](usage.md#your-own-prices), for up to 200 models",
            only_reads=True,
        ),
    ] = msgspec.field(default_factory=dict)
    lookback_hours: Annotated[
        int,
        between(0, 10**6),
        Setting(
            "DREAM_LOOKBACK_HOURS",
            "how far back a night reviews and [mines](mining.md); 0 for not at all",
            only_reads=True,
        ),
    ] = 24
    mine_cron: Annotated[
        bool | None,
        Setting(
            "DREAM_MINE_CRON",
            "whether lane `cron` is mined. Unset, it is, except for Hermes",
            only_reads=True,
        ),
    ] = None
    skill_registries: Annotated[
        tuple[Registry, ...],
        Listed,
        at_most(20, "items"),
        Setting(
            "DREAM_SKILL_REGISTRIES",
            "up to 20 folders, git URLs or [GitHub searches](mining.md#searching-github) to look "
            "in before writing a skill",
            read_variable=tuple,
        ),
    ] = ()
    preferences: Annotated[
        Prose,
        Joined,
        at_most(8000, "characters"),
        Setting("DREAM_PREFERENCES", "text that tuning's edits must respect"),
    ] = ""
    tune_nightly: Annotated[
        bool,
        Setting(
            "AGENTCTL_TUNE_NIGHTLY",
            "[tune](tuning.md) learned skills and memory each night",
            ledger_only=True,
            stricter=min,
        ),
    ] = False
    tune_calls: Annotated[
        Count, Setting("DREAM_TUNE_CALLS", "tuning's model calls in any 24 hours", stricter=min)
    ] = 300
    tune_minutes: Annotated[
        int,
        between(1, MAX_TUNE_MINUTES),
        Setting("DREAM_TUNE_MINUTES", "tuning's time in one run", stricter=min),
    ] = 30
    tune_regressions: Annotated[
        bool,
        Setting(
            "DREAM_TUNE_REGRESSIONS",
            "whether an edit may pass that makes some task worse",
            stricter=min,
        ),
    ] = True
    mempalace: Annotated[
        bool, Setting("DREAM_MEMPALACE", "use [MemPalace](mempalace.md) each night", stricter=min)
    ] = False
    mempalace_command: Annotated[
        Command,
        Setting(
            "DREAM_MEMPALACE_COMMAND", "how to start its MCP server", read_variable=shell_words
        ),
    ] = "mempalace-mcp"
    mempalace_drawers: Annotated[
        Count,
        Setting(
            "DREAM_MEMPALACE_DRAWERS",
            "drawers filed in one run; 0 to file no conversation",
            stricter=min,
        ),
    ] = 400
    pr_on_complete: Annotated[
        bool,
        Setting(
            "DREAM_PR_ON_COMPLETE",
            "offer the night's skills as a [pull request](mining.md#pull-requests)",
            stricter=min,
        ),
    ] = False
    pr_repo: Annotated[
        Place | None, Setting("DREAM_PR_REPO", "the repository for that", read_variable=str)
    ] = None
    pr_folder: Annotated[Line, Setting("DREAM_PR_FOLDER", "the folder in it")] = "skills"
    think_auto: Annotated[
        bool,
        Setting(
            "DREAM_AUTO_ENABLED",
            "the [hooks of background thinking](thinking.md#hooks)",
            stricter=min,
            installs=True,
        ),
    ] = False
    think_autostart: Annotated[
        bool,
        Setting(
            "DREAM_AUTO_AUTOSTART",
            "whether they start and resume runs, or only suggest and inject",
            stricter=min,
        ),
    ] = True
    think_min_complexity: Annotated[
        int,
        between(1, 10),
        Setting(
            "DREAM_AUTO_MIN_COMPLEXITY",
            "the score, from 1 to 10, that their gate and estimate must reach",
        ),
    ] = 7
    think_max_inject: Annotated[
        int,
        between(0, 5),
        Setting("DREAM_AUTO_MAX_INJECT", "runs in one injection, up to 5; 0 injects nothing"),
    ] = 3
    think_verbose: Annotated[bool, Setting("DREAM_AUTO_VERBOSE", "journal what they decide")] = (
        False
    )


SETTINGS: Mapping[str, Setting] = {
    key: hint.__metadata__[-1] for key, hint in Settings.__annotations__.items()
}


def settings_from(variables: Mapping[str, str]) -> Settings:
    return Settings(**{key: setting_from(variables, key) for key in SETTINGS})


def setting_from(variables: Mapping[str, str], key: str) -> Any:
    """For a reader that a mistake in some other variable must not stop."""
    name = SETTINGS[key].variable
    if not (text := variables.get(name, "").strip()):
        return getattr(Settings(), key)
    try:
        typed, read = _decoded(key, text), SETTINGS[key].read_variable
        return read(typed) if read else read_key(Settings, key, typed)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"cannot use {variables[name]!r} for {name}: {error}",
            hint=f"unset the variable, or set {key} with `agentctl agents set` and apply",
        ) from error


def no_looser_than(settings: Settings, limits: Mapping[str, Any]) -> Settings:
    """Only the safety settings among `limits` count."""
    tightened = {
        key: stricter(getattr(settings, key), limits[key])
        for key, it in SETTINGS.items()
        if (stricter := it.stricter) and key in limits
    }
    return msgspec.structs.replace(settings, **tightened)


def needs_apply(key: str, is_set: bool) -> bool:
    """Whether a change to this key of an entry waits for `apply`, on the agent's own host."""
    if not (setting := SETTINGS.get(key)):
        return key not in ("admin", "labels", "reads")
    return setting.installs or not (is_set or setting.only_reads)


def as_variables(settings: Settings) -> dict[str, str]:
    """Of those that are set."""
    given = settings.given()
    return {it.variable: as_text(key, given[key]) for key, it in SETTINGS.items() if key in given}


def as_text(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    return "\n".join(value) if _is_one_a_line(key) else msgspec.json.encode(value).decode()


def _decoded(key: str, text: str) -> Any:
    if _is_one_a_line(key):
        return [line.strip() for line in text.split("\n") if line.strip()]
    kind = shape_of(keys_of(Settings)[key])[0]
    return msgspec.json.decode(text) if kind in (dict, tuple) or is_section(kind) else text


def _is_one_a_line(key: str) -> bool:
    """A list of text is. Any other list, and a mapping, is JSON."""
    kind, arguments, _ = shape_of(keys_of(Settings)[key])
    return kind is tuple and shape_of(arguments[0])[0] is str
