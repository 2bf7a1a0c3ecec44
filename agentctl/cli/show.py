"""What `sessions show` prints: a conversation, Markdown, or events as they come."""

import select
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import typer

from agentctl.cli.options import MARKDOWN, Format, setting
from agentctl.cli.output import (
    exit_status,
    format_of,
    print_answer,
    print_value,
    tell_problems,
    tell_remarks,
)
from agentctl.cli.streams import STDOUT, ReaderLeft, tell, write_lines
from agentctl.cli.verb import ask_verb
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.verbs.answer import Answer
from agentctl.verbs.rows import EventRow, NewEvents

# However busy a session is, it costs no more than one query in this long.
_SECONDS_BETWEEN_QUERIES = 0.5
# Failures that a restart or a lost connection gives. A refusal is final.
_PASSING = ("unreachable", "timeout", "busy", "worker_failed")
_MINUTES_TO_GET_BACK = 10
_MOST_SECONDS_BETWEEN_TRIES = 10


def show_whole(ctx: typer.Context, agent: str, options: dict[str, Any]) -> None:
    is_markdown = setting(ctx, "output") == MARKDOWN
    if is_markdown and ctx.params["no_redact"]:
        raise BadInput("Markdown is for sharing, and always redacted", hint="leave out --no-redact")
    answer = ask_verb(ctx, "sessions.show", agent, options)
    brief = options["brief"]
    if not answer.items or format_of(ctx) != "table":
        print_answer(answer, format_of(ctx))
        ctx.exit(exit_status(answer))
    if is_markdown:
        from agentctl.cli.render.markdown import markdown

        write_lines(markdown(answer.items, brief, list(_lacks(ctx, answer))))
    else:
        from agentctl.cli.render.conversation import Conversation
        from agentctl.cli.render.table import Screen

        write_lines(Conversation(Screen.of_stdout(), brief).lines(answer.items))
    tell_remarks(answer)
    ctx.exit(exit_status(answer))


def _lacks(ctx: typer.Context, answer: Answer[Any]) -> Iterator[str]:
    for name in ("event", "since", "until"):
        if ctx.params[name]:
            yield f"only what --{name} {ctx.params[name]} takes in is shown"
    if answer.truncated:
        yield f"it was cut at the limit of {len(answer.items)} events"
    yield from (it.message for it in (*answer.errors, *answer.warnings))


def show_as_it_grows(ctx: typer.Context, agent: str, options: dict[str, Any]) -> None:
    """Until Ctrl-C, or until the reader leaves. For a program it prints an event a line."""
    from agentctl.cli.render.conversation import Conversation
    from agentctl.cli.render.table import Screen

    asked = setting(ctx, "output")
    conflicts = {
        "--event": ctx.params["event"],
        "-C": ctx.params["context"],
        "--until": ctx.params["until"],
        f"-o {asked}": asked in (MARKDOWN, "compact"),
    }
    if other := next((name for name, is_given in conflicts.items() if is_given), None):
        raise BadInput(f"cannot use --follow with {other}", hint="leave one of them out")
    format: Format = "table" if format_of(ctx) == "table" else "jsonl"
    # So that a failure is no line among the events.
    ctx.params["output"] = format
    page = Conversation(Screen.of_stdout(), options["brief"])
    seen: set[int] = set()
    told: set[Problem] = set()
    while True:
        answer = _ask_patiently(ctx, agent, options)
        for label, problems in (("warning", answer.warnings), ("error", answer.errors)):
            tell_problems(label, [it for it in problems if it not in told])
            told.update(problems)
        if not answer.items:
            ctx.exit(exit_status(answer))
        if len(answer.items) > 1:
            names = " and ".join(it.agent for it in answer.items[:2])
            raise BadInput(f"{names} both have such a session", hint="name one agent to follow")
        new: NewEvents = answer.items[0]
        events = list(_unseen(new.events, seen))
        print_value(events, format, partial(page.lines, events))
        if "cursor" not in options and format == "table":
            tell("note", "waiting for more; Ctrl-C stops")
        if agent == "all":
            agent, ctx.params["label"] = new.agent, None
        # The session is chosen, and --project would have every transcript opened again.
        ctx.params["project"] = None
        options |= {"session": new.session_id, "cursor": new.cursor, "limit": 0}
        _pause(_SECONDS_BETWEEN_QUERIES)


def _ask_patiently(ctx: typer.Context, agent: str, options: dict[str, Any]) -> Answer[Any]:
    """Once it has begun, following outlasts an outage. The cursor is ours, so nothing is missed."""
    lost_at: float | None = None
    while True:
        lost_for = 0 if lost_at is None else time.monotonic() - lost_at
        may_retry = "cursor" in options and lost_for < _MINUTES_TO_GET_BACK * 60
        try:
            answer = ask_verb(ctx, "sessions.follow", agent, options)
        except AgentctlError as error:
            if not (may_retry and error.code in _PASSING):
                raise
            cause = error.message
        else:
            passing = [it.message for it in answer.errors if it.code in _PASSING]
            if answer.items and lost_at is not None:
                tell("note", "following again")
            if answer.items or not (may_retry and passing):
                return answer
            cause = passing[0]
        if lost_at is None:
            lost_at = time.monotonic()
            tell("warning", f"{cause}; trying again for {_MINUTES_TO_GET_BACK} minutes")
        _pause(min(_SECONDS_BETWEEN_QUERIES + lost_for / 4, _MOST_SECONDS_BETWEEN_TRIES))


def _unseen(events: list[EventRow], seen: set[int]) -> Iterator[EventRow]:
    """A file that was rewritten, or a database, can give an event again."""
    for event in events:
        if (key := hash((event.event_id, event.text))) not in seen:
            seen.add(key)
            yield event


def _pause(seconds: float) -> None:
    """With nothing to write, only this tells that the pipe was closed."""
    watch = select.poll()
    watch.register(STDOUT, 0)
    if any(what & (select.POLLERR | select.POLLHUP) for _, what in watch.poll(seconds * 1000)):
        raise ReaderLeft
