"""What `curate` shows a person."""

from collections.abc import Iterator, Sequence

from agentctl.cli.render.conversation import Conversation
from agentctl.cli.render.table import Screen
from agentctl.cli.render.text import short_ids
from agentctl.cli.streams import BOLD, CYAN, GREEN, RED, escape
from agentctl.learn.lessons.guard import is_invisible
from agentctl.learn.results import Done
from agentctl.verbs.curate_rows import ShownRow

_PAST = {
    "adopt": "Adopted",
    "reject": "Rejected",
    "retry": "Sent back",
    "pin": "Pinned",
    "unpin": "Unpinned",
    "archive": "Archived",
    "restore": "Restored",
    "rollback": "Rolled back",
    "share": "Shared",
    "withdraw": "Withdrew",
    "erase": "Erased",
}
_DIFF_STYLES = {"+": GREEN, "-": RED, "@": CYAN}


def done_lines(done: Sequence[Done], dry_run: bool = False) -> Iterator[str]:
    for each in done:
        if each.kind == "copy":
            yield escape(f"Beyond reach: {each.name}")
            continue
        did = f"Would {each.action}" if dry_run else _PAST[each.action]
        did = did if each.changed else "No change to"
        yield escape(f"{did} the {each.kind} {each.name}" + (f": {each.note}" if each.note else ""))


def withdrawal_lines(
    done: Sequence[tuple[str | None, Done]], dry_run: bool, names_agents: bool
) -> Iterator[str]:
    """What is beyond reach is much the same for every agent, so each is said once, at the end."""
    beyond: dict[str, Done] = {}
    for agent, each in done:
        if names_agents and each.kind == "copy":
            beyond[each.name] = each
        else:
            whose = escape(f"{agent}: ") if names_agents and agent else ""
            yield from (whose + line for line in done_lines([each], dry_run))
    yield from done_lines(list(beyond.values()))


def candidate_page(shown: ShownRow, screen: Screen) -> Iterator[str]:
    row, whose = shown.candidate, "" if shown.agent == "self" else f"{shown.agent}'s "
    yield screen.paint(escape(row.title), BOLD)
    kind = "person's own file" if shown.proposal and shown.proposal.path else row.kind
    yield escape(f"{whose}{row.id}: a {kind} for {row.runtime}, {row.status.replace('_', ' ')}")
    yield from [escape(row.reason)] if row.reason else []
    yield from ["", *map(escape, row.idea.splitlines()), "", screen.paint("Evidence", BOLD)]
    sessions = short_ids(each.session_id for each in row.evidence)
    for session, each in zip(sessions, row.evidence, strict=True):
        parts = [session or "no session", each.anchor and f'"{each.anchor}"', " ".join(each.files)]
        yield escape("  ".join(filter(None, parts)))
    yield from ["", *Conversation(screen).lines(shown.events)] if shown.events else []
    yield from ["", screen.paint("Diff", BOLD)] if shown.diff else []
    yield from diff_lines(shown.diff)
    if shown.obstacle:
        yield from ["", escape(f"It cannot be adopted as it is: {shown.obstacle}")]


def diff_lines(diff: str) -> Iterator[str]:
    screen = Screen.of_stdout()
    for line in diff.split("\n") if diff else []:
        yield screen.paint(with_nothing_hidden(line), _DIFF_STYLES.get(line[:1], ""))


def with_nothing_hidden(line: str) -> str:
    """Whoever judges a draft must see each character that the model would."""
    return "".join(
        char.encode("unicode_escape").decode() if is_invisible(char) else char
        for char in escape(line.expandtabs(4))
    )
