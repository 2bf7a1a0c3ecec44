"""Joining the agents' rows of `usage` into the groups that were asked for.

Whoever asked does it, with the labels of their own ledger. No agent's rows are cut, so a limit
never makes a sum wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import defstruct, field
from msgspec.structs import replace

from agentctl.core.errors import did_you_mean
from agentctl.core.problems import Problem
from agentctl.store.ledger.roster import UNKNOWN_LABEL
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import Query, Usage
from agentctl.verbs.usage_keys import LABEL, checked_keys, fields_of, own_offsets
from agentctl.verbs.usage_rows import UsageRow, with_cost

UNPRICED = "unpriced_model"
_NAMED = 10


def ask_usage(
    ask: Callable[[Query], Answer[Any]],
    query: Usage,
    read_labels: Callable[[], Mapping[str, Mapping[str, str]]] = dict,
) -> Answer[Any]:
    """The latest day comes first, and within it the dearest group."""
    by = checked_keys(query.by)
    offsets = query.utc_offsets or (own_offsets() if "day" in by else ())
    answer = ask(replace(query, by=by, limit=0, utc_offsets=offsets))
    fields = fields_of(by)
    labels = tuple(key.removeprefix(LABEL) for key in by if key.startswith(LABEL))
    is_apart = answer.agents.asked == 1 or "agent" in by or "session" in by
    groups: dict[tuple[Any, ...], list[UsageRow]] = defaultdict(list)
    labels_of = defaultdict(dict, read_labels() if labels else {})
    for row in answer.items:
        keys = (*(getattr(row, it) for it in fields), *map(labels_of[row.agent].get, labels))
        groups[row.agent if is_apart else "all", *keys].append(row)
    kind = _row_with(labels)
    names = ["agent", *fields, *kind.__struct_fields__[len(UsageRow.__struct_fields__) :]]
    rows = [
        joined(kind(**dict(zip(names, keys, strict=True))), groups[keys])
        for keys in sorted(groups, key=lambda keys: [it or "" for it in keys])
    ]
    rows.sort(key=lambda it: (it.day or "", it.priced_usd, it.output_tokens), reverse=True)
    in_use = {key for row in answer.items for key in labels_of[row.agent]}
    return replace(
        answer,
        items=rows[: query.limit or None],
        truncated=answer.truncated or 0 < query.limit < len(rows),
        warnings=answer.warnings + _notes(answer.items, [*set(labels) - in_use], in_use),
    )


def joined(row: UsageRow, parts: Sequence[UsageRow]) -> UsageRow:
    """`row`, with the sums of `parts`. Those of different agents share no session."""
    row.sessions = sum(it.sessions for it in parts)
    unpriced = {model for it in parts for model in it.unpriced_models}
    return with_cost(row, parts, [it.priced_usd for it in parts], unpriced)


@cache
def _row_with(labels: tuple[str, ...]) -> type[UsageRow]:
    """Each key of `--by` names its field, and a label's is known only now."""
    if not labels:
        return UsageRow
    added = [(f"label_{n}", str | None, field(name=LABEL + it)) for n, it in enumerate(labels)]
    kind: Any = defstruct("UsageRow", added, bases=(UsageRow,), kw_only=True)
    return kind  # type: ignore[no-any-return]


def _notes(rows: Sequence[UsageRow], unknown: list[str], labels: set[str]) -> list[Problem]:
    notes = [
        Problem(
            "self", UNKNOWN_LABEL, f"no agent here has a label {it!r}{did_you_mean(it, labels)}"
        )
        for it in sorted(unknown if rows else ())
    ]
    if models := sorted({model for row in rows for model in row.unpriced_models}):
        more = f" and {len(models) - _NAMED} more" if len(models) > _NAMED else ""
        whose = {row.agent for row in rows if row.unpriced_models}
        message = (
            f"no price is known for {', '.join(models[:_NAMED])}{more}; give one with `agentctl "
            f"agents set {min(whose) if len(whose) == 1 else 'all'} prices.MODEL "
            "'{input: 3, output: 15}'`"
        )
        notes.append(Problem("self", UNPRICED, message))
    return notes
