"""Claude Code's hook events for background thinking."""

import re

from agentctl.runtimes.hook_events import HookEvent, Probe

EVENTS: dict[HookEvent, str] = {
    "session_start": "SessionStart",
    "prompt": "UserPromptSubmit",
    "tool_error": "PostToolUseFailure",
    "turn_end": "Stop",
    "session_end": "SessionEnd",
}
TEXT_KEYS: dict[HookEvent, str] = {"prompt": "prompt", "tool_error": "error"}

# The oldest versions in which we have seen them.
_USUALLY_SINCE = (2, 0, 0)
_SINCE = {"PostToolUseFailure": (2, 1, 81)}


def known_events(probe: Probe) -> list[str]:
    """With one unknown event, an old version ignores all of settings.json, deny rules included."""
    if not (
        found := re.search(r"(\d+)\.(\d+)\.(\d+)\S* \(Claude Code\)", probe(["--version"], []))
    ):
        return []
    version = tuple(map(int, found.groups()))
    return [event for event in EVENTS.values() if version >= _SINCE.get(event, _USUALLY_SINCE)]


def context_reply(event: HookEvent, text: str) -> object:
    return {"hookSpecificOutput": {"hookEventName": EVENTS[event], "additionalContext": text}}
