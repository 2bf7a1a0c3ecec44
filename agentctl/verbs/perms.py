"""`sessions perms`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import UNSET

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact, redact_json
from agentctl.runtimes import runtimes_of
from agentctl.runtimes.advice import Advice
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.verbs.advising import Advising
from agentctl.verbs.queries import Perms
from agentctl.verbs.rows import DecisionRow, Refusal, Variant

_NOT_RECORDED = "not_recorded"
MAX_VARIANTS = 5


class Found(NamedTuple):
    row: DecisionRow
    subject: str | None = None
    advice: Advice = Advice()


def run(home: Home, query: Perms, problems: Problems) -> list[Refusal] | list[DecisionRow]:
    prefilters = {}
    for runtime in runtimes_of(home):
        refusals, approvals = runtime.sessions.REFUSAL_MARKERS, runtime.sessions.APPROVAL_MARKERS
        if not refusals:
            problems.warn(_NOT_RECORDED, f"{runtime.name} records no permission decisions")
        elif query.approved and not approvals:
            problems.warn(_NOT_RECORDED, f"{runtime.name} does not record what a person approves")
        else:
            markers = approvals if query.approved else refusals + approvals * query.all
            prefilters[runtime.name] = Prefilter.for_markers(markers)
    history = History(home, problems, query.since)
    history.transcripts = [each for each in history.transcripts if each.runtime in prefilters]
    found = history.collect(
        lambda reader: _decisions(reader, prefilters[reader.transcript.runtime], query, problems)
    )
    # Only now: a fork in one lane holds copies of decisions that were made in another.
    found = [each for each in found if query.lane in (None, each.row.lane)]
    return [each.row for each in found] if query.all else _grouped(found)


def _decisions(
    reader: Reader, prefilter: Prefilter, query: Perms, problems: Problems
) -> Iterator[tuple[EventKey, Found]]:
    advise, marks_approvals = Advising(reader, problems), False
    shown = redact if query.redact else str
    for event in reader.events(prefilter):
        if (decision := event.decision) is None:
            continue
        marks_approvals |= decision.allowed
        if query.approved:
            is_wanted = decision.allowed and decision.cause == "user"
        else:
            is_wanted = query.all or not decision.allowed
        if not is_wanted or reader.timestamp(event) < (query.since or ""):
            continue
        # A decision that is a record of its own may say what was asked, and name no call.
        call = reader.partner(event) or (event if event.input else None)
        if call and query.approved and call.tool in reader.sessions.QUESTIONS:
            continue
        if call and query.redact:
            call.input = redact_json(call.input)
            call.parts = [(key, redact(text)) for key, text in call.parts]
        row = DecisionRow(
            agent=reader.home.agent,
            runtime=reader.transcript.runtime,
            session_id=reader.session_id(event),
            event_id=event.id,
            timestamp=reader.timestamp(event),
            tool=call.tool if call else None,
            input=call.input if call and query.all else None,
            lane=reader.lane(event),
            decision="allowed" if decision.allowed else "denied",
            cause=decision.cause,
        )
        if query.all or not call:
            yield key_of(event), Found(row)
            continue
        # What an approved call printed is not the runtime's word on it.
        said = shown(event.parts[0][1]) if event.parts and not decision.allowed else ""
        rules, why_none = advise(call, event, said)
        advice = Advice(rules, why_none and shown(why_none))
        yield key_of(event), Found(row, reader.sessions.subject(call, said), advice)
    if query.approved and not marks_approvals and any(_unmarked(reader, query.since or "")):
        runtime = reader.transcript.runtime
        problems.warn(_NOT_RECORDED, f"some sessions are of an old {runtime}, with no approvals")


def _unmarked(reader: Reader, since: str) -> Iterator[Event]:
    """The calls that ran, in a runtime that now says of each who let it."""
    if markers := reader.sessions.DECIDED_MARKERS:
        for event in reader.events(Prefilter.for_markers(markers)):
            if event.kind == "tool_result" and not event.is_error and event.timestamp >= since:
                yield event


def _grouped(found: list[Found]) -> list[Refusal]:
    groups: dict[tuple[object, ...], list[Found]] = defaultdict(list)
    for each in found:
        row = each.row
        groups[row.runtime, row.tool, each.subject, row.lane, row.cause].append(each)
    refusals = []
    for _, group in sorted(groups.items(), key=lambda entry: repr(entry[0])):
        row, subject, (rules, why_none) = group[0]
        # A row's own rules hold for every call that it counts.
        if differs := any(each.advice != group[0].advice for each in group):
            rules, why_none = (), "its calls differ: see `variants`"
        times = [each.row.timestamp for each in group]
        refusals.append(
            Refusal(
                agent=row.agent,
                runtime=row.runtime,
                tool=row.tool,
                subject=subject,
                lane=row.lane,
                decision=row.decision,
                cause=row.cause,
                count=len(group),
                first_seen=min(times),
                last_seen=max(times),
                suggested_rule=rules[0] if len(rules) == 1 else UNSET,
                suggested_rules=list(rules) or UNSET,
                why_no_rule=why_none or UNSET,
                variants=_variants(group) if differs else UNSET,
            )
        )
    return refusals


def _variants(group: list[Found]) -> list[Variant]:
    times: dict[Advice, list[str]] = defaultdict(list)
    for each in group:
        times[each.advice].append(each.row.timestamp)
    ranked = sorted(
        times.items(), key=lambda it: (bool(it[0].rules), len(it[1]), max(it[1])), reverse=True
    )
    if len(ranked) > MAX_VARIANTS + 1:
        rest = [time for _, its in ranked[MAX_VARIANTS:] for time in its]
        ranked[MAX_VARIANTS:] = [
            (Advice(why_none="these are other calls; `--all` lists them"), rest)
        ]
    return [
        Variant(
            count=len(its),
            last_seen=max(its),
            suggested_rules=list(rules) or UNSET,
            why_no_rule=why_none or UNSET,
        )
        for (rules, why_none), its in ranked
    ]
