"""What the loop itself leaves in transcripts. It must not learn from that."""

import re

from agentctl.core.events import Event
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.transcripts import Sessions

# Opens every prompt, so that a session which one of our calls leaves behind can be told apart.
OWN_PROMPT_MARK = "[agentctl model call]"
READS_HISTORY = re.compile(
    r"\bagentctl\s[^\n;|&]{0,80}?"
    r"\b(sessions|mem|skills|candidates|lessons|recall|dream|think|curate|report|ws blame)\b"
    r"|(^|tools\.)mcp__agentctl|^agentctl[_-][a-z_]+$|turn-review-candidates|/state/agentctl"
    r"|^(agentctl_\w+|\w*mempalace_\w+)(\n|$)|/(projects|sessions)/\S{0,400}\.jsonl|"
    + "|".join(runtime.history_pattern for runtime in RUNTIMES.values())
)


def is_own_prompt(event: Event) -> bool:
    """A model command may put some words of its own first."""
    is_prompt = event.role == "user" or event.origin == "script"
    return is_prompt and any(OWN_PROMPT_MARK in text[:2000] for _, text in event.parts)


def recalls(call: Event, sessions: Sessions) -> bool:
    """Whether it reads a skill, or searches earlier sessions or lessons."""
    if sessions.edited_paths(call):
        return False
    texts = [call.tool or "", *(text for _, text in call.parts)]
    reads_skill = any(
        use.name or (use.path or "").endswith("SKILL.md") for use in sessions.skill_uses(call)
    )
    return reads_skill or any(map(READS_HISTORY.search, texts))
