"""Leaving out `self`: when a command line means it, and when that would be a guess."""

import os
import re
from collections.abc import Collection, Sequence

from agentctl.cli.options import BAD_USAGE, ledger_names, setting
from agentctl.cli.streams import STDOUT, tell
from agentctl.cli.typer_private import Context
from agentctl.core.errors import BadInput, did_you_mean
from agentctl.store.ledger import NAME_PATTERN

_CANDIDATE_ID = r"(?i)c-(mcp-)?[0-9a-f][0-9a-f-]*"


def is_agent(word: str) -> bool:
    """If the ledger cannot be listed, any name may be in it."""
    if word in ("self", "all"):
        return True
    return _is_a_name(word) and ((names := ledger_names()) is None or word in names)


def lacks_agent(words: Sequence[str], needed: int, most: float, is_read: bool) -> bool:
    """`words` are a command's arguments. After the agent, it takes from `needed` to `most`."""
    if not words:
        return True
    if is_agent(first := words[0]) or len(words) > most:
        return False
    if len(words) <= needed or not _is_a_name(first):
        return True
    # It could be a mistyped name, and a change must not go to the wrong home.
    return is_read or bool(re.fullmatch(_CANDIDATE_ID, first))


def lacks_agent_before(words: Sequence[str], commands: Collection[str]) -> bool:
    """For a group whose agent comes before its subcommand."""
    if not words or words[0].startswith("-") or is_agent(words[0]):
        return False
    is_followed = len(words) > 1 and words[1] in commands
    return words[0] in commands or (not is_followed and bool(did_you_mean(words[0], commands)))


def check_may_change_self(command: str) -> None:
    """Root is there for other users' homes, so it has to say when it means its own."""
    if os.geteuid() == 0 and (os.getenv("SUDO_USER") or ledger_names() != []):
        raise BadInput(
            f"root must name the agent for `{command}`",
            hint=f"put its name first, as in `{command} NAME`; `self` is root's own home",
            code=BAD_USAGE,
        )


def note_a_doubt(ctx: Context, first: str | None = None) -> None:
    """For a read that went to `self`. `first` is a word that might have been the agent."""
    names = ledger_names() or []
    if first and (nearest := did_you_mean(first, names)):
        tell(
            "note", f"{first!r} is no agent, so it is one of the words, and `self` is read{nearest}"
        )
    elif names and os.geteuid() == 0 and os.isatty(STDOUT) and not setting(ctx, "sample"):
        tell("note", "this is root's own home; name an agent, or `all`, to read the fleet")


def _is_a_name(word: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, word))
