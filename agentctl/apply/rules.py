"""An entry's `permissions` in a runtime's settings file, and what to say of those that fail."""

from collections.abc import Sequence
from pathlib import Path

from agentctl.apply import syntax
from agentctl.core.problems import Problem, Problems
from agentctl.runtimes.rules import OUR_TOOLS, Rule, Rulebook, value_at, without
from agentctl.runtimes.settings import Settings
from agentctl.runtimes.setup import UnexpectedShape
from agentctl.store.applied import AddedRule

# An error, where any other finding is a warning.
DENY_NOT_ENFORCED = "deny_not_enforced"
DENY_IS_NARROWER = "deny_is_narrower"


def with_rules(
    path: Path, content: bytes | None, book: Rulebook | None, old: Sequence[AddedRule]
) -> tuple[bytes | None, list[AddedRule]]:
    """The file with just these rules of ours, and which of its rules are then ours."""
    if not (old or (book and book.entries and not book.IS_ONLY_FOR_JOBS)):
        return content, []
    before = syntax.parse(path, content)
    theirs = without(before, old)
    try:
        after, added = book.added_to(theirs) if book else (theirs, [])
    except UnexpectedShape as error:
        raise syntax.BadSettings(path, error) from error
    # A list of ours that the person has added to is not made again, but is still ours to clear.
    held = {it.keys[:depth] for it in added for depth in range(len(it.keys) + 1)}
    added += [
        it for it in old if it.value is None and it.keys in held and value_at(theirs, it.keys)
    ]
    added = sorted(set(added), key=lambda it: (it.keys, it.value or ""))
    if book and book.meaning(after) == book.meaning(before) and set(added) == set(old):
        return content, added
    between = theirs
    if book and not book.ORDER_MATTERS:
        between = without(before, list(set(old).difference(added)))
        after = book.added_to(between)[0]
    # In two steps, since a rule of ours may have to move.
    for step_from, step_to in (before, between), (between, after):
        if step_from != step_to:
            content = syntax.render(path, step_to, like=content)
    return content, added


def report_narrowed(runtime: str, book: Rulebook, problems: Problems) -> None:
    if rules := book.narrowed():
        which = f"`{_shown(rules[0])}`" + (f" and {len(rules) - 1} more" if rules[1:] else "")
        message = f"{runtime} denies {which} less widely than Claude Code: a command still runs if"
        problems.warn(DENY_IS_NARROWER, f"{message} {book.MISSES}")


def _shown(rule: Rule) -> str:
    return rule.text if len(rule.text) <= 120 else f"{rule.text[:120]}…"


def report_unkept(
    runtime: str, book: Rulebook, settings: Settings, problems: Problems, has_jobs: bool = True
) -> None:
    for rule, why in (
        book.unkept(settings) | ({} if has_jobs else book.unkept_with_no_job())
    ).items():
        text = _shown(rule)
        if rule.effect == "deny":
            message = f"{runtime} will not deny `{text}`: {why}"
            fix = "see to that, or take the rule out of `permissions.deny`; then apply again"
            problems.add(Problem(problems.agent, DENY_NOT_ENFORCED, message, fix))
        elif rule == OUR_TOOLS:
            problems.warn("mcp_not_allowed", f"{runtime} may refuse agentctl's tools: {why}")
        else:
            message = f"allowing `{text}` has no effect in {runtime}: {why}"
            problems.warn("allow_not_kept", message)
