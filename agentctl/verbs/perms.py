"""`sessions perms`."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import UNSET

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact, redact_json
from agentctl.runtimes import runtimes_of
from agentctl.runtimes.transcripts import Subject
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.verbs.queries import Perms
from agentctl.verbs.rows import DecisionRow, Refusal

Found = tuple[DecisionRow, Subject]


def run(home: Home, query: Perms, problems: Problems) -> list[Refusal] | list[DecisionRow]:
    prefilters = {}
    for runtime in runtimes_of(home):
        if markers := runtime.sessions.REFUSAL_MARKERS:
            markers += runtime.sessions.APPROVAL_MARKERS if query.all else ()
            prefilters[runtime.name] = Prefilter.for_markers(markers)
        else:
            problems.warn("not_recorded", f"{runtime.name} records no permission decisions")
    history = History(home, problems, query.since)
    history.transcripts = [each for each in history.transcripts if each.runtime in prefilters]
    found = history.collect(
        lambda reader: _decisions(reader, prefilters[reader.transcript.runtime], query)
    )
    # Only now: a fork in one lane holds copies of decisions that were made in another.
    found = [(row, subject) for row, subject in found if query.lane in (None, row.lane)]
    return [row for row, _ in found] if query.all else _grouped(found)


def _decisions(
    reader: Reader, prefilter: Prefilter, query: Perms
) -> Iterator[tuple[EventKey, Found]]:
    for event in reader.events(prefilter):
        if (
            (decision := event.decision) is None
            or (decision.allowed and not query.all)
            or reader.timestamp(event) < (query.since or "")
        ):
            continue
        # A decision that is a record of its own may say what was asked, and name no call.
        call = reader.partner(event) or (event if event.input else None)
        if call and query.redact:
            call.input = redact_json(call.input)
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
        subject = Subject(None, None)
        if call and not query.all:
            refusal = event.parts[0][1] if event.parts else ""
            subject = reader.sessions.subject(call, redact(refusal) if query.redact else refusal)
        yield key_of(event), (row, subject)


def _grouped(found: list[Found]) -> list[Refusal]:
    groups: dict[tuple[object, ...], list[Found]] = defaultdict(list)
    for row, subject in found:
        groups[row.runtime, row.tool, subject.text, row.lane, row.cause].append((row, subject))
    refusals = []
    for _, group in sorted(groups.items(), key=lambda entry: repr(entry[0])):
        row, subject = group[0]
        times = [each.timestamp for each, _ in group]
        # Every other cause is somebody's considered no.
        rule = subject.rule if row.cause == "unattended" else None
        refusals.append(
            Refusal(
                agent=row.agent,
                runtime=row.runtime,
                tool=row.tool,
                subject=subject.text,
                lane=row.lane,
                decision=row.decision,
                cause=row.cause,
                count=len(group),
                first_seen=min(times),
                last_seen=max(times),
                suggested_rule=rule if rule and "[redacted:" not in rule else UNSET,
            )
        )
    return refusals
