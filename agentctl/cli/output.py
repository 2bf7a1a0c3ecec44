"""Prints results in the format that was asked for, and the progress of long work."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import typer
from msgspec.structs import asdict, replace

from agentctl.cli.options import MARKDOWN, Format, ledger_names, setting
from agentctl.cli.streams import STDOUT, escape_json, tell, write, write_lines, write_stderr
from agentctl.cli.typer_private import Context
from agentctl.core.errors import EXIT_DENIED, EXIT_FAILED, EXIT_PARTIAL, Denied
from agentctl.core.problems import Problem
from agentctl.store.places import socket_path
from agentctl.verbs.answer import Answer, to_json

_QUIET_SECONDS = 0.5
_ROWS_AT_ONCE = 1000
_HOW_TO_GET_MORE = (
    "There is more. Narrow the query (see --help), read one event with `agentctl sessions AGENT "
    "show SESSION --event ID`, or get all of it, uncut, with `-o json --limit 0`."
)


def format_of(ctx: Context | None) -> Format:
    if (asked := setting(ctx, "output")) == MARKDOWN:
        # It is for people too, so a failure is told in words.
        return "table"
    return asked or ("table" if os.isatty(STDOUT) else "json")


def print_value(value: object, format: Format, for_people: Callable[[], Iterable[str]]) -> None:
    """The result of a command that is no verb. `for_people` gives its lines, already escaped."""
    if format == "table":
        write_lines(for_people())
    elif format == "jsonl" and isinstance(value, list):
        _print_json_lines(value)
    else:
        _print_json_lines([value])


def print_items(
    ctx: Context,
    items: Sequence[object],
    for_people: Callable[[], Iterable[str]],
    *,
    truncated: bool = False,
    errors: Sequence[Problem] = (),
    warnings: Sequence[Problem] = (),
) -> None:
    """A list that is no verb's, in much the same document. Exits 4 if it is partial."""
    format = format_of(ctx)
    rest = {"truncated": truncated, "errors": errors, "warnings": warnings}
    document = {"schema": 1, "items": items, **rest}
    print_value(list(items) if format == "jsonl" else document, format, for_people)
    tell_problems("warning", warnings)
    tell_problems("error", errors)
    if format == "table" and not (items or errors):
        tell("note", "nothing found")
    ctx.exit(EXIT_PARTIAL if errors else 0)


def print_answer(answer: Answer[Any], format: Format) -> None:
    if format == "table":
        _print_for_people(answer)
    elif format == "json":
        _print_document(answer)
        tell_problems("error", answer.errors)
    elif format == "compact":
        from agentctl.mcp.replies import of_answer

        write(of_answer(answer, _HOW_TO_GET_MORE).text.encode(), b"\n")
    else:
        _print_json_lines(answer.items)
        if not answer.agents.answered:
            tell_problems("error", answer.errors)
        rest = {name: value for name, value in asdict(answer).items() if name != "items"}
        write_stderr(escape_json(to_json(rest)) + b"\n")


def exit_status(answer: Answer[Any]) -> int:
    if not answer.errors:
        return 0
    if answer.agents.answered:
        return EXIT_PARTIAL
    denied = all(error.code == Denied.code for error in answer.errors)
    return EXIT_DENIED if denied else EXIT_FAILED


def tell_problems(label: str, problems: Sequence[Problem]) -> None:
    """A run of problems with the same hint gets it once."""
    for problem, following in zip(problems, [*problems[1:], None], strict=False):
        whose = "" if problem.agent == "self" else f"{problem.agent}: "
        tell(label, whose + for_this_user(problem.message))
        if problem.hint and not (following and following.hint == problem.hint):
            tell("hint", for_this_user(problem.hint))


def for_this_user(advice: str) -> str:
    """Advice is worded for any agent. With no ledger there is only `self`, so it can be pasted."""
    if " AGENT " not in advice or ledger_names() != [] or os.path.exists(socket_path()):
        return advice
    return re.sub(r"(`agentctl agents \w+) AGENT ", r"\1 self ", advice)


def _print_json_lines(values: Sequence[object]) -> None:
    for start in range(0, len(values), _ROWS_AT_ONCE):
        write(escape_json(b"\n".join(map(to_json, values[start : start + _ROWS_AT_ONCE]))), b"\n")


def _print_document(answer: Answer[Any]) -> None:
    """In parts, so that a long answer is not held twice."""
    head, opening, tail = to_json(replace(answer, items=[])).partition(b"[")
    write(head, opening)
    for start in range(0, len(answer.items), _ROWS_AT_ONCE):
        rows = to_json(answer.items[start : start + _ROWS_AT_ONCE])[1:-1]
        write(b"," if start else b"", escape_json(rows))
    write(escape_json(tail), b"\n")


def _print_for_people(answer: Answer[Any]) -> None:
    if answer.items:
        from agentctl.cli.render.table import Screen
        from agentctl.cli.render.views import render

        write_lines(render(answer.items, Screen.of_stdout()))
    tell_remarks(answer)


def tell_remarks(answer: Answer[Any]) -> None:
    tell_problems("warning", answer.warnings)
    tell_problems("error", answer.errors)
    if answer.truncated:
        tell("note", f"cut at the limit of {len(answer.items)}; use `--limit 0` to see all")
    if answer.errors and answer.agents.answered:
        tell("note", "this answer is partial")
    elif not answer.items and not answer.errors:
        tell("note", "nothing found")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Call it with what is being done, how much is done, and how much there is."""
    shown_from = time.monotonic() + _QUIET_SECONDS
    bars: dict[str, Any] = {}

    def show(label: str, done: int, total: int) -> None:
        if label not in bars:
            if time.monotonic() < shown_from or done == total or not sys.stderr.isatty():
                return
            stack.close()
            bar = typer.progressbar(length=total, label=label, file=sys.stderr)
            bars[label] = stack.enter_context(bar)
        bars[label].update(done - bars[label].pos)

    with ExitStack() as stack:
        yield show
