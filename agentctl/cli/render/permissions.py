"""Refusals and approvals. A rule goes under the table, on a line that is never cut or wrapped."""

import json
import shlex
from collections.abc import Iterator, Sequence

from agentctl.cli.render.table import Column, Screen, table
from agentctl.cli.render.text import local_time
from agentctl.cli.streams import BOLD, DIM, escape
from agentctl.verbs.rows import Refusal, Variant

# The agent, the rules, and why there are none.
_Note = tuple[str, tuple[str, ...], str]


def page(items: Sequence[Refusal], screen: Screen) -> Iterator[str]:
    numbers: dict[_Note, int] = {}

    def mark(row: Refusal, part: Refusal | Variant) -> str:
        if not (note := _note(row.agent, part)):
            return ""
        number = numbers.setdefault(note, len(numbers) + 1)
        return f"[{number}]" if part is row else f"{part.count}×[{number}]"

    marks = [
        " ".join(mark(row, it) for it in row.variants) if row.variants else mark(row, row) or None
        for row in items
    ]
    agents = [it.agent for it in items]
    columns = [
        Column("agent", agents if set(agents) != {"self"} else [], least=12),
        Column("last seen", [local_time(it.last_seen) for it in items], drop=3, style=DIM),
        Column("count", [it.count for it in items]),
        Column("tool", [it.tool for it in items], least=10),
        Column("subject", [it.subject for it in items], least=14),
        Column("lane", [it.lane for it in items], drop=2),
        Column("cause", [it.cause for it in items], drop=1),
        Column("rule", marks),
    ]
    yield from table(columns, screen)
    yield from [""] * bool(numbers)
    for (agent, rules, why_none), number in numbers.items():
        said = screen.paint(escape("  and  ".join(rules)), BOLD) if rules else escape(why_none)
        yield f"[{number}] {said}"
        if rules:
            yield f"    {escape(_adding(agent, rules))}"
    if named := {agent for agent, rules, _ in numbers if rules}:
        agent = named.pop() if len(named) == 1 else "all"
        where = "" if agent == "self" else " Run both on the control host."
        yield ""
        yield escape(f"Read a rule before you add it. Then run `{_as(agent, 'apply')}`.{where}")


def _note(agent: str, row: Refusal | Variant) -> _Note | None:
    if row.suggested_rules:
        return agent, tuple(row.suggested_rules), ""
    if isinstance(row, Refusal) and row.suggested_rule:
        return "", (), f"{row.suggested_rule} is unchecked: upgrade agentctl on the agent's host"
    return ("", (), f"none: {row.why_no_rule}") if row.why_no_rule else None


def _adding(agent: str, rules: Sequence[str]) -> str:
    # The ledger reads text that opens with a bracket as a list.
    is_plain = len(rules) == 1 and not rules[0].startswith("[")
    value = rules[0] if is_plain else json.dumps(rules, ensure_ascii=False)
    return f"{_as(agent, 'agents set')} permissions.allow --add {shlex.quote(value)}"


def _as(agent: str, command: str) -> str:
    return f"{'sudo ' * (agent != 'self')}agentctl {command} {shlex.quote(agent)}"
