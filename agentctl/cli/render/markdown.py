"""A session as Markdown, to share. Whatever comes from a transcript stands in code, where a
renderer takes nothing for markup, a link or HTML.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from textwrap import TextWrapper

from agentctl.cli.render.conversation import is_folded, speaker, text_of
from agentctl.cli.streams import escape
from agentctl.verbs.rows import EventRow

_WIDTH = 100
_BREAKER = TextWrapper(_WIDTH, expand_tabs=False, break_long_words=False, break_on_hyphens=False)


def markdown(events: Sequence[EventRow], brief: bool, lacks: Sequence[str]) -> Iterator[str]:
    """`lacks` says why events may be missing. The reader will not have seen standard error."""
    for _, group in groupby(events, lambda it: (it.agent, it.session_id)):
        session = list(group)
        first = session[0]
        facts = {
            "Agent": first.agent if first.agent != "self" else None,
            "Runtime": first.runtime,
            "Folder": first.cwd,
            "From": _time(first),
            "To": _time(max(session, key=lambda it: it.timestamp)),
        }
        yield from (f"# Session {_code(first.session_id)}", "")
        yield from (f"- {name}: {_code(value)}" for name, value in facts.items() if value)
        left_out = " Tools are folded; thinking, injected text and subagents are left out."
        yield from ("", "Secrets that were recognised are redacted." + left_out * brief, "")
        for is_run, run in groupby(session, lambda it: brief and is_folded(it)):
            if is_run:
                yield from (f"- {_code(speaker(it))} {_code(it.text or '…')}" for it in run)
                yield ""
            else:
                yield from (line for event in run for line in _event(event))
    if lacks:
        yield from ("**This is not the whole session:**", "")
        yield from (f"- {_code(cause)}" for cause in lacks)


def _event(event: EventRow) -> Iterator[str]:
    is_tool = event.kind in ("tool_call", "tool_result")
    who = _code(speaker(event)) if is_tool else speaker(event).capitalize()
    whose = " (subagent)" if event.lane == "subagent" else ""
    yield from (f"{'##' if event.role == 'user' else '###'} {who}{whose}", "")
    # A lone CR ends a line for a renderer too, so it is spelled out like any other control.
    lines = ["\t".join(map(escape, it.split("\t"))) for it in re.split(r"\r?\n", text_of(event))]
    fence = "`" * max(3, _longest_run(event.text) + 1)
    yield from (f"{fence}text", *(lines if is_tool else _prose(lines)), fence, "")


def _prose(lines: Iterable[str]) -> Iterator[str]:
    """A renderer breaks no line of code, so a paragraph would run off the page.

    The text's own code and tables stay as they are.
    """
    is_code = False
    for line in lines:
        is_code ^= line.lstrip().startswith(("```", "~~~"))
        if is_code or len(line) <= _WIDTH or line.startswith(("    ", "\t", "|", "!")):
            yield line
        else:
            yield from _BREAKER.wrap(line)


def _code(text: str) -> str:
    ticks, space = "`" * (_longest_run(text) + 1), " " * ("`" in text)
    return f"{ticks}{space}{escape(text)}{space}{ticks}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _time(event: EventRow) -> str:
    return f"{event.timestamp[:19].replace('T', ' ')} UTC"
