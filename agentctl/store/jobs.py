"""`~/.config/agentctl/jobs.json`: the scheduled jobs that `apply` has put in effect."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, read_text
from agentctl.core.problems import Problems
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.store.places import user_config_dir

SCHEMA = 1
# A session that hung would otherwise keep every later run from starting.
DEFAULT_SECONDS = 2 * 3600
# A job's session has the job's name in it, and so have that session's hooks.
JOB_VARIABLE = "AGENTCTL_JOB"


class AppliedJob(Struct, frozen=True, kw_only=True):
    name: str
    schedule: str
    prompt: str
    model: str | None = None
    timeout: int | None = None
    runtime: str
    workspace: str
    # The entry's permissions, for a runtime that takes them as arguments.
    rules: list[str] | UnsetType = UNSET


class _File(Struct):
    schema: int
    jobs: list[AppliedJob]


def jobs_path(home: Path) -> Path:
    return user_config_dir(home) / "jobs.json"


def render_jobs(jobs: Sequence[AppliedJob]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_File(SCHEMA, list(jobs)))) + b"\n"


def check_version(home: Path, content: bytes | str | None) -> None:
    if (found := schema_in(content or "")) > SCHEMA:
        raise NewerSchema(jobs_path(home), found, SCHEMA)


def applied_jobs(home: Path, problems: Problems) -> list[AppliedJob]:
    """A file that cannot be used is an error in `problems`: the jobs are then unknown, not none."""
    path = jobs_path(home)
    with problems.reading(path):
        try:
            check_version(home, text := read_text(path, 16 * MIB))
            return msgspec.json.decode(text, type=_File).jobs
        except NewerSchema as error:
            problems.error(error)
        except (msgspec.DecodeError, RecursionError) as error:
            hint = "run `agentctl apply` to write it again"
            raise Unreadable(f"cannot use {path}: {error}", hint=hint) from error
    return []
