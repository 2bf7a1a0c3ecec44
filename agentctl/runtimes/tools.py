"""Kinds of tool, which each runtime calls by names of its own."""

from collections.abc import Iterable
from functools import cache

from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.table import TOOL_KINDS, ToolKind

NAMED_OTHERWISE = "tool_named_otherwise"


def kind_asked(tool: str | None) -> ToolKind | None:
    """The kind that a `--tool` stands for. `Edit`, as a runtime spells it, is that tool alone."""
    for kind in TOOL_KINDS:
        if tool and tool.lower() == kind:
            is_a_name = any(tool in it.tools.get(kind, ()) for it in RUNTIMES.values())
            return kind if tool == kind or not is_a_name else None
    return None


def kind_of(tool: str | None) -> ToolKind | None:
    """By any runtime's names, since extensions borrow them."""
    return _kinds().get((tool or "").lower())


def hint_at_a_kind(tool: str | None, runtimes: Iterable[str]) -> str | None:
    """A warning, if asking for this name leaves out the like tool of one of these runtimes."""
    if not tool or kind_asked(tool) or not (kind := kind_of(tool)):
        return None
    for runtime in sorted(RUNTIMES.keys() & set(runtimes)):
        names = RUNTIMES[runtime].tools.get(kind, ())
        # Some runtimes once called a tool by its kind, and do so no longer.
        in_use = names[:1] if tool.lower() == kind else names
        if names and tool.lower() not in map(str.lower, in_use):
            return (
                f"--tool {tool} skips runtimes that call it something else, such as {runtime} "
                f"({names[0]}); use `--tool {kind}` to search them all"
            )
    return None


@cache
def _kinds() -> dict[str, ToolKind]:
    return {
        name.lower(): kind
        for runtime in RUNTIMES.values()
        for kind, names in runtime.tools.items()
        for name in names
    }
