"""Who refused a tool call in Codex. It saves no approvals, and a refusal only as text."""

import re

from agentctl.core.events import Cause, Decision

# How a refusal opens. The same words further on are output that a command printed.
_OPENING = re.compile(
    r"(Script error:\n)?((exec_command|write_stdin) failed( for `(?s:.{0,4000}?)`)?: "
    r"(CreateProcess \{ message: \")?Rejected\("
    r"|(exec command |patch )?rejected by (user|configuration)|patch rejected: "
    r"|approval request failed|approval policy is \w+[^\n]{0,200}; reject command"
    r"|(Command|Tool call) blocked by PreToolUse hook|MCP tool call requires approval"
    r"|This action was rejected due to unacceptable risk|automatic approval review denied)"
)
# The first row with words that the refusal holds decides.
_CAUSES: tuple[tuple[Cause, tuple[str, ...]], ...] = (
    ("hook", ("blocked by PreToolUse hook",)),
    ("classifier", ("unacceptable risk", "automatic approval review")),
    ("rule", ("` rejected: ", "rejected by configuration")),
    ("sandbox", ("rejected by user approval settings",)),
    ("user", ("rejected by user",)),
    ("unattended", ("approval request failed", "approval policy is", "approval required by")),
)
REFUSAL_MARKERS: tuple[str, ...] = (
    "Rejected(",
    "patch rejected",
    *(words for _, row in _CAUSES for words in row),
)


def decision_of(text: str) -> Decision | None:
    if not _OPENING.match(text):
        return None
    for cause, row in _CAUSES:
        if any(words in text for words in row):
            return Decision(False, cause)
    # A hook or a rule may give a reason in its own words.
    return Decision(False, "rule")
