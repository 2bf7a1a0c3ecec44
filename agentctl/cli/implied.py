"""Leaving out `self`: when a command line means it, and when that would be a guess."""

import os
import re
from collections.abc import Collection, Sequence

from agentctl.cli.options import BAD_USAGE, ledger_names, setting
from agentctl.cli.streams import STDOUT, tell
from agentctl.cli.typer_private import Context
from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.problems import Problem
from agentctl.store.ledger import NAME_PATTERN
from agentctl.store.places import socket_path

_CANDIDATE_ID = r"(?i)c-(mcp-)?[0-9a-f][0-9a-f-]*"


def is_agent(word: str) -> bool:
    return word in ("self", "all") or word in (ledger_names() or ())


def lacks_agent(
    words: Sequence[str], needed: int, most: float, is_read: bool, is_sample: bool
) -> bool:
    """`words` are a command's arguments. After the agent, it takes from `needed` to `most`."""
    if not words:
        return True
    if is_agent(first := words[0]) or len(words) > most:
        return False
    if len(words) <= needed:
        return True
    # The line is whole with the first word as its agent too, and an unset variable leaves "".
    if not first.strip():
        return False
    if len(first.split()) > 1:
        return True
    if is_read:
        return is_sample or not _may_be_an_agent(first)
    return first == "-" or bool(re.fullmatch(_CANDIDATE_ID, first))


def lacks_agent_before(words: Sequence[str], commands: Collection[str]) -> bool:
    """For a group whose agent comes before its subcommand."""
    if not words or words[0].startswith("-") or is_agent(words[0]):
        return False
    if len(words) > 1 and words[1] in commands:
        return words[0] in commands and _known_names() is not None
    return words[0] in commands or bool(did_you_mean(words[0], commands))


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
    if setting(ctx, "sample") or not ledger_names():
        return
    if first and re.fullmatch(NAME_PATTERN, first):
        # In the answer itself, for a script that names an agent which has been removed.
        message = f"{first!r} is no agent, so it is one of the words, and `self` was read"
        ctx.meta["doubts"] = [Problem("self", "self_implied", message)]
    elif os.geteuid() == 0 and os.isatty(STDOUT):
        tell("note", "this is root's own home; name an agent, or `all`, to read the fleet")


def note_the_other_reading(ctx: Context, first: str) -> None:
    """For a read whose first word was taken for the agent, though the ledger shows none such."""
    if first.strip() and not is_agent(first):
        tell(
            "note", f"{first!r} is taken for an agent; `{ctx.command_path} self ...` finds the word"
        )


def _known_names() -> list[str] | None:
    """None if there may be others: the ledger cannot be listed, or only agentd has one."""
    names = ledger_names()
    return None if not names and (names is None or os.path.exists(socket_path())) else names


def _may_be_an_agent(word: str) -> bool:
    """It is a name with a slip in it, or with more to it, as `ada@db-1` and `ada,bob` have."""
    if not (names := _known_names()):
        return names is None
    from difflib import get_close_matches

    word, names = word.strip().lower(), [name.lower() for name in names]
    # One wrong letter is a third of the shortest names.
    is_near = get_close_matches(word, names, n=1, cutoff=0.66 if len(word) < 4 else 0.75)
    return bool(is_near) or not {*re.split(r"[@,:/]", word)}.isdisjoint(names)
