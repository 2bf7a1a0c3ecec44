"""Who allowed or refused a tool call in Claude Code, and what the call was about."""

import re

from agentctl.core.events import Cause, Decision, Event
from agentctl.runtimes.shell import command_prefix
from agentctl.runtimes.transcripts import argument

# How a refusal's text opens, which is the only mark in old versions; and some words of it that a
# scan of the bytes can look for. The first row that matches decides.
_REFUSALS: tuple[tuple[Cause, str, str], ...] = (
    ("user", r"The user doesn't want to (proceed with this tool|take this action)", "t want to "),
    ("user", r"Permission for this tool use was denied", "Permission for this "),
    ("classifier", r"Permission for this action \w+ (been )?denied by .*classifier", "classifier"),
    ("unattended", r"Permission to use \S+ has been denied because .*don't ask", "has been denied"),
    ("unattended", r"Permission to use \S+ has been auto-denied", "been auto-denied"),
    ("rule", r"(?s:Permission to (use|read|edit|write) .* has been denied)", "has been denied"),
    ("rule", r"File is in a directory that is denied", "that is denied"),
    ("hook", r"PreToolUse:\S+ hook (blocking )?error", "PreToolUse:"),
    ("unattended", r"This command requires approval", "requires approval"),
    ("unattended", r"This Bash command contains multiple operations", "multiple operations"),
    ("unattended", r"Claude requested permissions to ", "requested permissions"),
    ("unattended", r"(\S+ in|Output redirection to) '.*' was blocked\. For sec", "was blocked"),
)
# A call that was cancelled along with another was not itself refused, whatever its fields say.
_CANCELLED = ("Sibling tool call errored", "Cancelled: parallel tool call", "[Request interrupted")

REFUSAL_MARKERS: tuple[str, ...] = (
    "toolDenial",
    '"reject"',
    *dict.fromkeys(words for _, _, words in _REFUSALS),
)
APPROVAL_MARKERS: tuple[str, ...] = ("permissionDecision",)
# An answer to one of these is no leave to do something.
QUESTIONS = ("AskUserQuestion", "ExitPlanMode", "EnterPlanMode")

_OUTSIDE = re.compile(r"(\S+) in '(.*?)' (?:was blocked\.|needs approval\. The path is outside)")
FILE_RULES = {
    "Read": "Read",
    "Glob": "Read",
    "Grep": "Read",
    "Edit": "Edit",
    "MultiEdit": "Edit",
    "Write": "Edit",
    "NotebookEdit": "Edit",
}


def decision_of(
    error_text: str | None, recorded: object, denial_kind: object, by_person: bool
) -> Decision | None:
    fields = recorded if isinstance(recorded, dict) else {}
    code = str(fields.get("reasonCode") or fields.get("reasonType") or "")
    if fields.get("decision") == "accept":
        return Decision(True, _allowed_by(fields), code)
    if error_text is None:
        return None
    text = _opening(error_text)
    if text.startswith(_CANCELLED):
        return None
    cause = "user" if by_person else _refused_by(text, fields, str(denial_kind or ""))
    return Decision(False, cause, code if cause == "unattended" else "") if cause else None


def _reason(fields: dict[str, object]) -> str:
    return f"{fields.get('reasonType', '')} {fields.get('reasonCode', '')}".lower()


def _allowed_by(fields: dict[str, object]) -> Cause:
    source = str(fields.get("source"))
    if source == "hook":
        return "hook"
    if "classifier" in _reason(fields):
        return "classifier"
    # An allow rule that a person saved earlier is also `user_permanent`.
    return "user" if source.startswith("user_") and fields.get("reasonType") != "rule" else "rule"


def _refused_by(text: str, fields: dict[str, object], denial_kind: str) -> Cause | None:
    # Neither `user-rejected` nor `user_reject` shows that a person acted, so they come last.
    reason, source = _reason(fields), fields.get("source")
    if source == "hook":
        return "hook"
    if denial_kind.startswith("automode") or "classifier" in reason:
        return "classifier"
    if "dontask" in reason:
        return "unattended"
    if reason.startswith("rule") or " rule:" in reason:
        return "rule"
    for cause, opening, words in _REFUSALS:
        if words in text and re.match(opening, text):
            return cause
    if "sandbox" in denial_kind or "sandbox" in reason:
        return "sandbox"
    if denial_kind == "permission-rule":
        return "rule"
    if fields.get("decision") == "reject" and source != "user_abort":
        return "unattended" if source == "config" else "user"
    return None


def subject(call: Event, refusal: str = "") -> str | None:
    if command := argument(call, "command") if call.tool == "Bash" else None:
        if outside := _OUTSIDE.match(_opening(refusal)):
            return outside[2]
        return command_prefix(_refused_part(refusal) or command)
    if call.tool in FILE_RULES:
        return path_of(call)
    if call.tool == "WebFetch":
        return domain_of(call)
    return argument(call, "skill") if call.tool == "Skill" else None


def path_of(call: Event) -> str | None:
    return argument(call, "file_path") or argument(call, "notebook_path") or argument(call, "path")


def domain_of(call: Event) -> str | None:
    url = argument(call, "url") or ""
    host = re.match(r"\w+://(?:[^/?#]*@)?([\w.-]+)(?:[/:?#]|$)", url, re.ASCII)
    return host and host[1].lower()


def _refused_part(refusal: str) -> str | None:
    """Of several commands in one call, the one that the refusal names."""
    named = re.match(
        r"This Bash command contains multiple operations\. The following parts? requires? "
        r"approval: (.+)|(\S+) in '.*' needs approval\.",
        _opening(refusal),
    )
    return named and (named[1] or named[2])


def _opening(error_text: str) -> str:
    return error_text.removeprefix("<tool_use_error>").removeprefix("Error: ")
