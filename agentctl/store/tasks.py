"""Tasks to replay, and the JSON Lines file in which a person reviews them or brings their own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.files import MIB
from agentctl.core.problems import Problems
from agentctl.core.versions import is_newer
from agentctl.store.journal import JournalEntry, Log, journal

SCHEMA = 1
MAX_FILE_BYTES = 4 * MIB
MAX_TASKS = 200
MAX_TEXT_CHARS = 20_000
OPS = ("contains", "not_contains", "regex", "section_present", "max_chars", "min_chars")

Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]


class Check(Struct, frozen=True):
    op: str
    arg: Text | int


class Judge(Struct, frozen=True, omit_defaults=True):
    """A `rule` has checks, which must all hold. A model judges by a `rubric`."""

    kind: str
    checks: Annotated[tuple[Check, ...], Meta(max_length=50)] = ()
    rubric: Text = ""


class TuningTask(Struct, frozen=True, kw_only=True, omit_defaults=True):
    task_id: Text | int
    task: Text
    judge: Judge
    # What the agent answered at the time.
    outcome: Text = ""
    # The skill or memory that it is for.
    skill: str | None = None
    sessions: tuple[str, ...] = ()
    # Whether a model wrote it. It stays so after a person has reviewed it.
    drafted: bool = False


class TaskFile(NamedTuple):
    tasks: list[TuningTask]
    is_reviewed: bool


class Imported(JournalEntry, frozen=True, kw_only=True):
    """Reviewed tasks, in place of any that were imported before for this skill, or for none.

    With no skill and no tasks, it takes back every import.
    """

    skill: str | None
    tasks: tuple[TuningTask, ...]


def import_log(home: Path) -> Log[Imported]:
    return journal(home, "tasks", Imported)


def imported_tasks(home: Path, problems: Problems) -> list[TuningTask]:
    return [task for tasks in _latest(home, problems).values() for task in tasks]


def store_tasks(home: Path, tasks: Sequence[TuningTask], problems: Problems) -> None:
    """In place of all that were imported. Each names its own skill, so one entry holds them."""
    named = (name for name, kept in _latest(home, problems).items() if name and kept)
    emptied = (Imported(skill=name, tasks=()) for name in named)
    import_log(home).append(Imported(skill=None, tasks=tuple(tasks)), *emptied)


def _latest(home: Path, problems: Problems) -> dict[str | None, tuple[TuningTask, ...]]:
    latest: dict[str | None, tuple[TuningTask, ...]] = {}
    for entry in import_log(home).read(problems):
        latest = (latest | {entry.skill: entry.tasks}) if entry.skill or entry.tasks else {}
    return latest


def render_tasks(tasks: Sequence[TuningTask]) -> bytes:
    note = "Take out what is private, and fix the checks. Then set reviewed to true."
    if any(task.drafted for task in tasks):
        note = f"A model wrote the tasks that say drafted, so any of them may be wrong. {note}"
    lines = [{"schema": SCHEMA, "reviewed": False, "note": note}, *tasks]
    return b"".join(msgspec.json.format(msgspec.json.encode(it), indent=0) + b"\n" for it in lines)


def parse_tasks(text: str, source: str) -> TaskFile:
    """Any fault refuses the whole file: a task that was skipped would change the result."""
    tasks: dict[tuple[str | None, str | int], TuningTask] = {}
    marks = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if not line.strip():
                continue
            record = _tidied(msgspec.json.decode(line.strip(), type=dict[str, Any]))
            if is_newer(found := str(record.get("schema", "")), SCHEMA):
                raise ValueError(f"its schema is {found}, and this agentctl reads {SCHEMA}")
            if not record.keys() & {"task_id", "task", "judge"} and "reviewed" in record:
                marks.append(_is_yes(record["reviewed"]))
                continue
            if "reviewed" in record and not _is_yes(record["reviewed"]):
                marks.append(False)
            record["drafted"] = _is_yes(record.get("drafted"))
            task = _checked(msgspec.convert(record, TuningTask))
            if tasks.setdefault((task.skill, task.task_id), task) is not task:
                raise ValueError(f"two tasks have the id {task.task_id!r}")
            if len(tasks) > MAX_TASKS:
                raise ValueError(f"there are more than {MAX_TASKS} tasks")
        except (ValueError, RecursionError) as error:
            raise BadInput(
                f"cannot read {source}, line {number}: {error}",
                hint="each line is one JSON object; docs/tuning.md gives its form",
                code="bad_tasks",
            ) from error
    # Files are joined with `cat`, and one's mark must not vouch for another's tasks.
    return TaskFile(list(tasks.values()), bool(marks) and all(marks))


def _tidied(value: Any) -> Any:
    if isinstance(value, list):
        return [_tidied(each) for each in value]
    if isinstance(value, dict):
        return {key.strip().lower(): _tidied(it) for key, it in value.items() if it is not None}
    # As pandas and spreadsheets write a whole number.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_yes(mark: object) -> bool:
    return str(mark).strip().lower() in ("true", "yes", "1")


def _checked(task: TuningTask) -> TuningTask:
    kind, judge = task.judge.kind.strip().lower(), task.judge
    if kind not in ("rule", "rubric"):
        raise ValueError(f"there is no judge {kind[:80]!r}; use `rule` or `rubric`")
    if not (judge.checks if kind == "rule" else judge.rubric.strip()):
        raise ValueError(f"its judge has no {'checks' if kind == 'rule' else 'rubric'}")
    if not task.task.strip():
        raise ValueError("its task is empty")
    judge = Judge(kind, tuple(_checks(judge.checks)), judge.rubric)
    return msgspec.structs.replace(task, task_id=str(task.task_id), judge=judge)


def _checks(checks: Sequence[Check]) -> Iterator[Check]:
    for check in checks:
        op, arg = check.op.strip().lower(), str(check.arg)
        if op not in OPS:
            nearest = did_you_mean(op, OPS) or f"; use one of {', '.join(OPS)}"
            raise ValueError(f"there is no op {check.op[:80]!r}{nearest}")
        if op.endswith("_chars") and not arg.strip().isdecimal():
            raise ValueError(f"{op} needs a whole number, not {arg[:80]!r}")
        if not arg.strip():
            raise ValueError(f"{op} has nothing to look for")
        if op == "regex":
            _check_regex(arg)
        yield Check(op, int(arg) if op.endswith("_chars") else arg)


def _check_regex(source: str) -> None:
    import regex

    from agentctl.core.regex_tree import MAX_UNROLLED_SIZE, parse, unrolled_size

    try:
        if unrolled_size(parse(source, 0)) > MAX_UNROLLED_SIZE:
            raise ValueError(f"it repeats more than {MAX_UNROLLED_SIZE:,} times")
        regex.compile(source)
    except (regex.error, ValueError, KeyError, OverflowError, RuntimeError) as error:
        raise ValueError(f"the regex {source[:80]!r} is not valid: {error}") from error
