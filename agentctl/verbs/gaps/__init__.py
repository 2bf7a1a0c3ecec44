"""`sessions gaps`: what keeps going wrong, or right, grouped over sessions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.signature import digest_of, gist_of, grouped_by_gist, signature_of
from agentctl.core.times import to_epoch
from agentctl.runtimes import RUNTIMES
from agentctl.search.history import EventKey, History
from agentctl.search.reader import Reader
from agentctl.store.environment import setting_in_effect
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.gaps.phrases import REFUSED, outage_in
from agentctl.verbs.gaps.rules import suggest
from agentctl.verbs.gaps.signals import Signal, signals_in
from agentctl.verbs.queries import Gaps
from agentctl.verbs.rows import GapRow, Priority

HIGH_SESSIONS = 5
MEDIUM_SESSIONS = 2
MOST_MOMENTS = 10

# Among gaps that are in as many sessions, the order in which a person would want them.
_WORTH = {"correction": 6, "failure": 4, "refusal": 3, "unknown": 3, "slow": 2, "win": 1}
_WORTH_OF_A_GUESS = 2
_IN_PROSE = ("correction", "unknown", "win")
# Once is an accident, or a wait for a person.
_ONLY_IF_REPEATED = ("refusal", "slow")
# What fails alike for longer than this, and is got round each time, is how the place is set up.
_LONGEST_OUTAGE_SECONDS = 24 * 3600
_STARTS_A_SERVICE = re.compile(r"ran `[^`]*\b(start|restart|up|serve|open -a)\b")
_PROGRAMS_NAMED = 3


def run(home: Home, query: Gaps, problems: Problems) -> list[GapRow]:
    history = History(home, problems, query.since)
    _leave_out_jobs(history, _mine_cron(home, problems) if query.cron is None else query.cron)
    signals = history.collect(partial(_sorted_out, query=query))
    signals.sort(key=lambda it: (it[1].moment.timestamp, it[1].moment.event_id))
    withdrawn = withdrawn_sessions(home.path, problems)
    wanted = [
        (sort, signal)
        for sort, signal in signals
        if query.kind in (None, signal.kind) and signal.moment.session_id not in withdrawn
    ]
    groups = list(_groups(wanted))
    refusals = (group for group in groups if group[0].kind == "refusal")
    suggest(history, [signal for group in refusals for signal in _told(group)[:MOST_MOMENTS]])
    return [_row(home.agent, group) for group in groups]


def priority_of(sessions: int) -> Priority:
    return (
        "high" if sessions >= HIGH_SESSIONS else "medium" if sessions >= MEDIUM_SESSIONS else "low"
    )


def _mine_cron(home: Home, problems: Problems) -> bool | None:
    try:
        mined: bool | None = setting_in_effect(home, "mine_cron")
    except AgentctlError as error:
        problems.warn(error.code, f"mine_cron is taken to be unset: {error.message}")
        return None
    return mined


def _leave_out_jobs(history: History, cron: bool | None) -> None:
    """With their subagents, whose own lane does not show whose they are."""
    if all(RUNTIMES[each.runtime].is_mined("cron", cron) for each in history.transcripts):
        return
    found: set[str] = set()

    def visit(reader: Reader) -> None:
        if not RUNTIMES[reader.transcript.runtime].is_mined(reader.lane(), cron):
            found.add(reader.head().session_id)

    jobs = found.union(*history.scan(found, visit))
    history.transcripts = [it for it in history.transcripts if history.session_id(it) not in jobs]


def _sorted_out(reader: Reader, query: Gaps) -> Iterator[tuple[EventKey, tuple[str, Signal]]]:
    """Each signal with what it shares with its like. That is worked out here, on every core."""
    for key, signal in signals_in(reader, query.since or ""):
        if outage := _outage(signal):
            # It is the same one in every runtime.
            yield key, (outage, signal)
        else:
            signature = "" if signal.kind in _IN_PROSE else _signature(signal)
            yield key, (f"{signal.runtime} {signal.kind} {signature}", signal)


def _groups(signals: list[tuple[str, Signal]]) -> Iterator[list[Signal]]:
    """Each oldest first."""
    alike: dict[str, list[Signal]] = defaultdict(list)
    for sort, signal in signals:
        alike[sort].append(signal)
    for group in alike.values():
        is_prose = group[0].kind in _IN_PROSE
        yield from grouped_by_gist(group, lambda it: it.text) if is_prose else [group]


def _told(group: list[Signal]) -> list[Signal]:
    """One for each session: its last with a fix, which lies nearest to what worked."""
    fixed = (signal for signal in group if signal.fix)
    best = {signal.moment.session_id: signal for signal in (*group, *fixed)}
    return sorted(best.values(), key=lambda it: (bool(it.fix), it.moment.timestamp), reverse=True)


def _outage(signal: Signal) -> str | None:
    return outage_in(signal.text) if signal.kind == "failure" else None


def _drop_chance_fixes(outage: list[Signal]) -> None:
    """An outage ends by itself, whatever was tried meanwhile."""
    fixed = [signal.moment for signal in outage if signal.fix and signal.moment.timestamp]
    lasted = to_epoch(fixed[-1].timestamp) - to_epoch(fixed[0].timestamp) if fixed else 0
    for signal in outage:
        is_started = _outage(signal) == REFUSED and _STARTS_A_SERVICE.search(signal.fix or "")
        if not (is_started or lasted > _LONGEST_OUTAGE_SECONDS):
            signal.fix = None


def _signature(signal: Signal) -> str:
    if signal.kind in _IN_PROSE:
        return " ".join(sorted(gist_of(signal.text)))
    # A script is known by its name, which `signature_of` would take for any path.
    program = signal.subject if signal.kind == "refusal" else signal.subject.rpartition("/")[2]
    return f"{program} {signature_of(signal.text)}"


def _row(agent: str, group: list[Signal]) -> GapRow:
    first, last = group[0], group[-1]
    if outage := _outage(first):
        _drop_chance_fixes(group)
    told = _told(group)
    attempts: Counter[str] = Counter()
    for moment in (signal.moment for signal in group if signal.fix):
        attempts[moment.session_id] = max(attempts[moment.session_id], moment.attempts)
    signature = outage or _signature(first)
    return GapRow(
        agent=agent,
        runtime=told[0].runtime,
        id=f"g-{digest_of('' if outage else first.runtime, first.kind, signature)}",
        kind=first.kind,
        priority=priority_of(len(told)),
        worth=_worth(group),
        sessions=len(told),
        count=len(group),
        title=_outage_title(outage, group, told[0]) if outage else _title(told[0]),
        fix=told[0].fix,
        first_seen=first.moment.timestamp,
        last_seen=last.moment.timestamp,
        moments=[
            replace(it.moment, fix=it.fix, attempts=attempts[it.moment.session_id])
            for it in told[:MOST_MOMENTS]
        ],
    )


def _worth(group: list[Signal]) -> int:
    kind = group[0].kind
    if len(group) == 1 and kind in _ONLY_IF_REPEATED:
        return 0
    if all(signal.is_a_guess for signal in group):
        return _WORTH_OF_A_GUESS
    return _WORTH[kind] + any(signal.fix for signal in group)


def _outage_title(outage: str, group: list[Signal], example: Signal) -> str:
    programs = list(dict.fromkeys(signal.subject for signal in group))
    if len(programs) == 1:
        return _title(example)
    more = ", …" * (len(programs) > _PROGRAMS_NAMED)
    return f"{outage} ({', '.join(programs[:_PROGRAMS_NAMED])}{more}): {example.text}"


def _title(signal: Signal) -> str:
    kind, subject, text = signal.kind, signal.subject, signal.text
    if kind == "correction" and subject:
        return f"{text} (on refusing {subject})"
    if kind == "failure":
        return f"{subject}: {text.removeprefix(f'{subject}: ')}"
    return f"{subject} {text}".strip()
