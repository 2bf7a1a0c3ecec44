"""pi's extension events for background thinking. `thinking.ts` listens to them."""

from agentctl.runtimes.hook_events import HookEvent, Probe

EVENTS: dict[HookEvent, str] = {
    "prompt": "before_agent_start",
    "tool_error": "tool_result",
    "turn_end": "agent_end",
    "session_end": "session_shutdown",
}
TEXT_KEYS: dict[HookEvent, str] = {"prompt": "text", "tool_error": "text"}


def known_events(probe: Probe) -> list[str]:
    """pi has no list to check a name against: it takes any, and fires those that it knows."""
    return list(EVENTS.values())


def context_reply(event: HookEvent, text: str) -> object:
    return text
