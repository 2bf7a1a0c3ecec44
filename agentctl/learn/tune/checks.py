"""Judging a reply by a task's rules."""

import regex

from agentctl.core.errors import BadInput
from agentctl.store.tasks import Check

_SECONDS_FOR_A_REGEX = 2


def holds(check: Check, reply: str) -> bool:
    arg = str(check.arg)
    match check.op:
        case "contains":
            return arg.casefold() in reply.casefold()
        case "not_contains":
            return arg.casefold() not in reply.casefold()
        case "max_chars":
            return len(reply) <= int(arg)
        case "min_chars":
            return len(reply) >= int(arg)
        case "section_present":
            title = regex.escape(arg.strip("#*: "))
            # As a heading, in bold, or as a label with its colon.
            shapes = rf"#+ [^\n]*?(?<!\w){title}(?!\w)|(\*\*|__){title}:?(\*\*|__)|{title}:"
            return _is_found(rf"(?i)^ *(?:{shapes})", reply)
    return _is_found(arg, reply)


def _is_found(pattern: str, reply: str) -> bool:
    try:
        return bool(regex.search(pattern, reply, regex.MULTILINE, timeout=_SECONDS_FOR_A_REGEX))
    except TimeoutError:
        raise BadInput(
            f"the regex {pattern[:80]!r} ran for more than {_SECONDS_FOR_A_REGEX} seconds",
            hint="simplify it in the task file",
            code="bad_tasks",
        ) from None
