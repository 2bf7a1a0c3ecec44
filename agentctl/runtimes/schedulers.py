"""The jobs of the runtimes' own schedulers. A skill that one names is in use, however rarely."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from agentctl.core.errors import Unreadable
from agentctl.core.events import strings_in
from agentctl.core.files import open_regular, read_text
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import recorded_time
from agentctl.runtimes import claude, codex, hermes
from agentctl.runtimes.folders import project_folders
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES, as_object, as_text, read_settings

if TYPE_CHECKING:
    from agentctl.store.job_runs import JobRun

UNREADABLE_JOBS = "unreadable_jobs"

# The rest, such as a status or the last error, could hold a skill's name by chance.
_SAYS_WHAT_TO_DO = ("name", "prompt", "skill", "skills", "script", "workdir")
_OPENING_BYTES = 32 * 1024
_NO_AGEING = "; until then, no skill ages"


class Job(NamedTuple):
    name: str
    text: str
    id: str = ""
    # Only Hermes records these. A job that is paused or finished is never due.
    schedule: str = ""
    next_due: str | None = None


def scheduled_jobs(runtime: str, home: Home, problems: Problems) -> Iterator[Job]:
    """Paused ones too. What cannot be read is warned of, with the code UNREADABLE_JOBS."""
    if runtime == "hermes":
        yield from _read(hermes.root(home) / "cron/jobs.json", _listed("jobs"), problems)
    elif runtime == "codex":
        for folder in _inside(codex.root(home) / "automations", problems):
            yield from _read(folder / "automation.toml", _automation, problems)
    elif runtime == "claude":
        # The desktop app's tasks, then those that `CronCreate` made durable.
        for folder in _inside(claude.root(home) / "scheduled-tasks", problems):
            yield from _read(folder / "SKILL.md", lambda text: [{"prompt": text}], problems)
        for folder in _claude_folders(home):
            yield from _read(folder / "scheduled_tasks.json", _listed("tasks"), problems)


def watched_jobs(
    runtime: str, home: Home, problems: Problems
) -> tuple[list[Job], Iterable["JobRun"]]:
    """Those of a scheduler that records its runs, and the runs, whose `job` is the job's id."""
    if runtime != "hermes":
        return [], ()
    from agentctl.runtimes.hermes import executions

    met = problems.aside()
    jobs = list(scheduled_jobs(runtime, home, met))
    for it in met.warnings:
        cause = it.message.removesuffix(_NO_AGEING)
        problems.error(Unreadable(cause, hint="check it with `hermes cron list`", code=it.code))
    return jobs, executions.runs(home, problems)


def job_id_in(runtime: str, session_id: str) -> str | None:
    """Only Hermes says which of its own jobs a session was for, in the session's id."""
    found = runtime == "hermes" and re.fullmatch(hermes.CRON_SESSION, session_id)
    return found[1] if found else None


def _read(path: Path, parse: Callable[[str], list[object]], problems: Problems) -> Iterator[Job]:
    try:
        entries = parse(read_text(path, MAX_SETTINGS_BYTES))
    except (OSError, Unreadable, ValueError, RecursionError) as error:
        _warn(path, error, problems)
        return
    for entry in map(as_object, entries):
        said = strings_in([entry.get(key) for key in _SAYS_WHAT_TO_DO])
        name = as_text(entry.get("name")) or as_text(entry.get("id")) or path.parent.name
        yield Job(
            name[:100],
            "\n".join(text for _, text in said),
            as_text(entry.get("id")),
            as_text(entry.get("schedule_display"))[:100],
            recorded_time(entry.get("next_run_at")) if entry.get("enabled", True) else None,
        )


def _listed(key: str) -> Callable[[str], list[object]]:
    def parse(text: str) -> list[object]:
        import json

        # Hermes, too, takes raw control characters and a bare list.
        value = json.loads(text, strict=False)
        entries = value.get(key, value or []) if isinstance(value, dict) else value
        if not (isinstance(entries, list) and all(isinstance(it, dict) for it in entries)):
            raise ValueError(f"it is not a list of {key}")
        return entries

    return parse


def _automation(text: str) -> list[object]:
    import tomllib

    return [tomllib.loads(text)]


def _inside(folder: Path, problems: Problems) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        _warn(folder, error, problems)
        return []


def _warn(path: Path, error: Exception, problems: Problems) -> None:
    if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
        return
    cause = error.strerror if isinstance(error, OSError) else str(error)
    cause = (cause or "").removeprefix(f"cannot read {path}: ")
    message = f"cannot read the scheduled jobs in {path}: {cause}{_NO_AGEING}"
    problems.warn(UNREADABLE_JOBS, message)


def _claude_folders(home: Home) -> list[Path]:
    """The user's, and `.claude` of each project that Claude Code is known to have run in."""
    root, quiet = claude.root(home), Problems(home.agent)
    projects = {str(it) for it in (home.path, home.workspace, *project_folders(home))}
    for folder in (home.path, root):
        projects.update(as_object(read_settings(folder / ".claude.json", quiet).get("projects")))
    projects.update(map(_project_of, _inside(root / "projects", quiet)))
    folders = (Path(it, ".claude") for it in sorted(projects) if it.startswith("/"))
    return list(dict.fromkeys([root, *filter(os.path.isdir, folders)]))


def _project_of(transcripts: Path) -> str:
    """The folder's own name has lost the path's punctuation, so a transcript is asked."""
    with suppress(OSError), os.scandir(transcripts) as entries:
        for entry in (it for it in entries if it.name.endswith(".jsonl")):
            with suppress(OSError, Unreadable, ValueError, msgspec.DecodeError):
                with open(open_regular(entry)[0], "rb") as file:
                    found = re.search(rb'"cwd": ?("(?:[^"\\]|\\.)*")', file.read(_OPENING_BYTES))
                if found:
                    return as_text(msgspec.json.decode(found[1]))
    return ""
