"""Hermes's approvals, which it records only in the words of a tool's result."""

from agentctl.core.events import Cause, Decision, Event
from agentctl.runtimes.settings import Settings, as_text
from agentctl.runtimes.shell import command_prefix
from agentctl.runtimes.transcripts import argument

REFUSAL_MARKERS: tuple[str, ...] = ("BLOCKED",)
APPROVAL_MARKERS: tuple[str, ...] = ("approved by",)

# The first that a refusal holds. Any other is one of Hermes's own rules, or the user's.
_CAUSES: tuple[tuple[str, Cause], ...] = (
    ("deny rule", "rule"),
    ("BLOCKED by smart approval", "classifier"),
    ("without a user present", "unattended"),
    ("no interactive user", "unattended"),
    ("timed out without user response", "unattended"),
    ("Failed to send", "unattended"),
    ("User denied", "user"),
    ("has NOT consented", "user"),
)


def decision_of(result: Settings) -> Decision | None:
    """Only from the fields that Hermes fills: a command's output may quote anything."""
    if (error := as_text(result.get("error"))).startswith("BLOCKED"):
        return Decision(False, next((cause for words, cause in _CAUSES if words in error), "rule"))
    if "approved by" in (approval := as_text(result.get("approval"))):
        return Decision(True, "classifier" if "by smart approval" in approval else "user", approval)
    return None


def subject(call: Event, refusal: str = "") -> str | None:
    return command_prefix(argument(call, "command") or "") or argument(call, "path")
