"""Hermes's shell hook events for background thinking.

It has none for a failed tool alone, and takes no text in the middle of a turn. So a repeated error
is noticed when the turn ends, which spares every tool call a hook.
"""

import re

from agentctl.runtimes.hook_events import HookEvent, Probe

EVENTS: dict[HookEvent, str] = {
    # Despite their names, these two fire once a turn.
    "prompt": "pre_llm_call",
    "turn_end": "on_session_end",
    "session_end": "on_session_finalize",
}
TEXT_KEYS: dict[HookEvent, str] = {"prompt": "user_message"}


def known_events(probe: Probe) -> list[str]:
    """Asked for an event that it lacks, it lists those that it has. It also writes logs."""
    printed = probe(["hooks", "test", "no-such-event"], ["HERMES_HOME"])
    return re.findall(r"\w+", printed.partition("Valid events:")[2])


def context_reply(event: HookEvent, text: str) -> object:
    return {"context": text}
