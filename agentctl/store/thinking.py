"""A run of background thinking: five JSON files in a folder, which is locked while it runs."""

import fcntl
import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from agentctl.core.errors import BadInput, Unreadable
from agentctl.core.files import MIB, list_folder, read_text
from agentctl.core.problems import Problem, Problems
from agentctl.core.times import now
from agentctl.store.journal import JournalEntry, Log, journal
from agentctl.store.places import state_dir
from agentctl.store.run_status import Status

SCHEMA = 1
MAX_FILE_BYTES = 4 * MIB
# The parent of a first thought: the question itself.
ROOT = 0

Trigger = Literal["command", "mcp", "hard_turn", "repeated_error"]
Stop = Literal["confident", "advised", "step_limit", "exhausted"]
Advice = Literal["continue", "backtrack", "distil"]
State = Literal["unjudged", "kept", "weak", "repeated", "dead_end"]


def _doc(text: str) -> Meta:
    return Meta(description=text)


class Thought(Struct, kw_only=True):
    """One step of a run, and a node of its tree."""

    id: Annotated[int, _doc("The step, from 1.")]
    parent: Annotated[int, _doc("The thought that it builds on; 0 is the question.")]
    text: Annotated[str, _doc("What was thought.")]
    state: Annotated[State, _doc("`dead_end`: it was kept, and then led nowhere.")] = "unjudged"
    confidence: Annotated[float | None, _doc("That it answers the question, from 0 to 1.")] = None
    novelty: Annotated[float | None, _doc("How much it adds, from 0 to 1.")] = None
    weakness: Annotated[str | None, _doc("Its weakest point.")] = None
    advice: Annotated[Advice | None, _doc("What the judge would do next.")] = None
    questions: Annotated[tuple[str, ...], _doc("What it could not settle.")] = ()


class Insight(Struct, kw_only=True):
    """One conclusion of a run."""

    text: Annotated[str, _doc("The conclusion.")]
    confidence: Annotated[float, _doc("The model's own estimate, from 0 to 1.")]
    held: Annotated[tuple[str, ...], _doc("Why the guard keeps it out of sessions.")] = ()


class Failure(Struct, kw_only=True):
    """An error that a run met."""

    at: Annotated[str, _doc("When it happened.")] = field(default_factory=now)
    type: Annotated[str, _doc("The exception's class, such as `KeyError`.")]
    code: Annotated[str, _doc("A stable name for its kind; `internal` for a crash.")]
    message: Annotated[str, _doc("The cause.")]
    hint: Annotated[str, _doc("What to do next.")]
    traceback: Annotated[str, _doc("Where it was raised.")]


class _File(Struct, kw_only=True):
    schema: int = SCHEMA


class RunMeta(_File, kw_only=True):
    id: str
    question: str
    # It is still the prompt or the error that a hook found, which no session may be shown.
    is_raw: bool = False
    # Redacted work that led to the question. Only the run's own prompts hold it.
    context: list[dict[str, str]] = field(default_factory=list)
    # The same for the same matter, however the gate has worded it.
    subject: str
    trigger: Trigger
    runtime: str | None
    session_id: str | None = None
    started: str = field(default_factory=now)
    updated: str = field(default_factory=now)
    # Never `interrupted`: a killed run still says `running`, and its lock is free.
    status: Status = "running"
    forced: bool = False
    # A `command` that was typed as a prompt. It has that session's login.
    by_hook: bool = False
    complexity: int | None = None
    reason: str | None = None
    stop: Stop | None = None
    resumes: int = 0
    calls: int = 0
    tokens: int = 0
    injected_at: str | None = None


class Tree(_File, kw_only=True):
    thoughts: list[Thought] = field(default_factory=list)


class Insights(_File, kw_only=True):
    insights: list[Insight] = field(default_factory=list)


class Failures(_File, kw_only=True):
    failures: list[Failure] = field(default_factory=list)


class Questions(_File, kw_only=True):
    questions: list[str] = field(default_factory=list)


F = TypeVar("F", bound=_File)

FILES: dict[type[_File], str] = {
    RunMeta: "meta.json",
    Tree: "exploration_tree.json",
    Insights: "insights.json",
    Failures: "failures.json",
    Questions: "pending_questions.json",
}


class HookNote(JournalEntry, frozen=True, kw_only=True):
    """A hook's failure, or with `think_verbose` what it decided."""

    moment: str
    session_id: str | None = None
    note: str | None = None
    error: Problem | None = None


def hook_log(home: Path) -> Log[HookNote]:
    return journal(home, "thinking", HookNote)


def runs_dir(home: Path) -> Path:
    return state_dir(home) / "think/runs"


def read(folder: Path, kind: type[F]) -> F:
    """Raises Unreadable."""
    path = folder / FILES[kind]
    try:
        text = read_text(path, MAX_FILE_BYTES)
        if (schema := msgspec.json.decode(text, type=_File).schema) > SCHEMA:
            raise Unreadable(
                f"cannot read {path}: its schema is {schema}, and this agentctl reads {SCHEMA}",
                hint="upgrade agentctl",
                code="newer_schema",
            )
        return msgspec.json.decode(text, type=kind)
    except OSError as error:
        raise Unreadable.because(path, error) from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise _damaged(path, error) from error


def read_tree(folder: Path) -> list[Thought]:
    thoughts = read(folder, Tree).thoughts
    # Whatever walks the tree relies on this, and would otherwise go round in a circle.
    if any(not ROOT <= it.parent < it.id == step for step, it in enumerate(thoughts, 1)):
        raise _damaged(folder / FILES[Tree], "its thoughts do not form a tree")
    return thoughts


def write(folder: Path, *files: Any) -> None:
    from agentctl.core.writes import replace_file

    for file in files:
        replace_file(folder / FILES[type(file)], msgspec.json.format(msgspec.json.encode(file)))


def run_folders(home: Path, problems: Problems, since: float = 0) -> list[Path]:
    """Those that have changed since that epoch time."""
    found = []
    for entry in list_folder(runs_dir(home), problems):
        with problems.reading(entry.path):
            if entry.name.startswith("t-") and entry.is_dir() and entry.stat().st_mtime >= since:
                found.append(Path(entry.path))
    return found


def find_run(home: Path, wanted: str, problems: Problems) -> Path:
    """By its id, or a start of it, with or without the `t-`."""
    start = "t-" + wanted.strip().lower().removeprefix("t-")
    found = [it for it in run_folders(home, problems) if it.name.startswith(start)]
    if len(found) != 1 or start == "t-":
        raise BadInput(
            f"{'more than one run starts with' if found else 'there is no run'} {wanted[:80]!r}",
            hint=f"run `agentctl think list {problems.agent}` to see the ids",
            code="ambiguous_run" if found else "unknown_run",
        )
    return found[0]


def present_meta(folder: Path) -> RunMeta:
    """With its true status."""
    meta = read(folder, RunMeta)
    if meta.status == "running" and not _is_locked(folder):
        # It may have ended since the first look.
        meta = read(folder, RunMeta)
        meta.status = "interrupted" if meta.status == "running" else meta.status
    return meta


def _is_locked(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _damaged(path: Path, cause: object) -> Unreadable:
    return Unreadable(
        f"cannot read {path}: {cause}",
        hint="correct the file, or delete the run's folder",
        code="damaged_run",
    )
