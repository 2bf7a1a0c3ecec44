"""pi's extension events for background thinking. `thinking.ts` listens to them."""

from agentctl.runtimes.moments import Moment, Probe

EVENTS: dict[Moment, str] = {
    "prompt": "before_agent_start",
    "tool_error": "tool_result",
    "turn_end": "agent_end",
    "session_end": "session_shutdown",
}
TEXT_KEYS: dict[Moment, str] = {"prompt": "text", "tool_error": "text"}


def known_events(probe: Probe) -> list[str]:
    """pi has no list to check a name against: it takes any, and fires those that it knows."""
    return list(EVENTS.values())


def context_reply(moment: Moment, text: str) -> object:
    return text
