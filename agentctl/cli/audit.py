"""`audit`: the log of reads across agents, and of operators' changes."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.options import Limit, Since, choice
from agentctl.cli.output import print_items
from agentctl.core.problems import Problems
from agentctl.core.times import parse_since
from agentctl.fleet.audit import AuditEntry, Kind, Verdict, entries

app = typer.Typer()


@app.command(cls=Printing)
def audit(
    ctx: typer.Context,
    since: Since = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only those about it.")] = None,
    caller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only theirs, also behind sudo.")
    ] = None,
    decision: Annotated[Verdict | None, choice(help="Only those that ended so.")] = None,
    kind: Annotated[Kind | None, choice(help="Only reads, or only changes.")] = None,
    limit: Limit = 0,
) -> None:
    """Show who read whom on this host, who was refused, and who changed what, the latest first.

    It is for root and operators.

    $ sudo agentctl audit --since 24h
    $ sudo agentctl audit --decision denied
    $ sudo agentctl audit --kind change --caller kim
    """
    problems = Problems("self")
    found = entries(
        problems,
        since=since and parse_since(since),
        agent=agent,
        caller=caller,
        decision=decision,
        kind=kind,
        keep=limit + 1 if limit else None,
    )
    items = found[: limit or None]
    print_items(
        ctx,
        items,
        lambda: _table(items),
        truncated=len(found) > len(items),
        errors=problems.errors,
        warnings=problems.warnings,
    )


def _table(items: Sequence[AuditEntry]) -> Iterable[str]:
    from agentctl.cli.render.table import Column, Screen, table
    from agentctl.cli.render.text import local_time

    def who(entry: AuditEntry) -> str:
        if entry.peer:
            return f"{entry.claimed_caller}@{entry.peer}"
        is_behind = entry.person not in (None, entry.caller)
        return f"{entry.person} as {entry.caller}" if is_behind else entry.caller

    def agents(entry: AuditEntry) -> str:
        names = ", ".join(entry.agents)
        total = entry.cut.get("agents")
        return f"{len(entry.agents)} of {total}: {names}" if total else names

    def detail(entry: AuditEntry) -> str:
        return entry.reason or " ".join(f"{name}={value}" for name, value in entry.options.items())

    columns = [
        Column("time", [local_time(entry.at) for entry in items]),
        Column("decision", [entry.decision for entry in items]),
        Column("caller", [who(entry) for entry in items], least=12),
        Column("verb", [entry.verb for entry in items], drop=1),
        Column("agents", [agents(entry) for entry in items], least=12),
        Column("detail", [detail(entry) for entry in items], least=20, drop=2),
    ]
    return table(columns, Screen.of_stdout()) if items else []
