"""Changes of the ledger, for people."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from agentctl.cli.streams import BOLD, GREEN, RED, STDOUT, escape, has_colour, paint
from agentctl.core.figures import counted

if TYPE_CHECKING:
    from agentctl.admin.agents import Edited
    from agentctl.admin.history import Item

_MOST_NAMED = 20


def apply_command(name: str, labels: Mapping[str, str]) -> str:
    if name == "self":
        return "agentctl apply self"
    pairs = labels.items() if name == "all" else ()
    selector = [word for key, value in pairs for word in ("-l", f"{key}={value}")]
    return shlex.join(["sudo", "agentctl", "apply", name, *selector])


def saved(name: str, edited: "Edited", apply: str | None, dry_run: bool, undone: int | None) -> str:
    if not (changed := edited.changed):
        return "That is already so."
    whom = f"{counted(len(changed), 'agent')}: {_named(changed)}" if name == "all" else name
    gone = [each for each in changed if not edited.entries[each]]
    leaving = f", which leaves no entry for {_named(gone)}" if gone else ""
    if dry_run:
        what = f"undo change {undone} for" if undone else "change"
        return f"This would {what} {whom}{leaving}. Nothing was written."
    done = f"Undid change {undone}" if undone else "Saved"
    if name == "all":
        done += f" for {whom}"
    when = f"`{apply}` puts it in effect." if apply else "It is in effect, with no `apply`."
    return f"{done}{leaving}. {when}"


def _named(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def history_lines(items: Sequence["Item"]) -> Iterator[str]:
    from agentctl.cli.render.text import local_time

    colour = has_colour(STDOUT)
    for _, group in groupby(items, lambda item: (item.change, item.at)):
        first, *_ = of_change = list(group)
        what = f"{first.person}  {first.command}" if first.command else "edited by hand"
        what += " (filled in the review model)" if first.cause == "back-fill" else ""
        what += f" (as after change {first.restores})" if first.restores is not None else ""
        number = f"change {first.change}" if first.change else "not yet recorded"
        yield paint(escape(f"{number}  {local_time(first.at)}  {what}"), BOLD, colour)
        for diff, alike in groupby(of_change, lambda item: (item.action, item.diff)):
            yield escape(f"  {diff[0]} {', '.join(it.agent or it.file for it in alike)}")
            for line in diff[1]:
                yield "    " + paint(escape(line), GREEN if line.startswith("+") else RED, colour)
