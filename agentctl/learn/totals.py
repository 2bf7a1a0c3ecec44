"""Journaling the tokens that sessions used, before a runtime deletes their transcripts."""

import sys
import time
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from agentctl.core.locks import Locked, locked
from agentctl.core.problems import Problems
from agentctl.core.times import to_epoch
from agentctl.core.writes import replace_file, storing
from agentctl.learn.learner import Learner
from agentctl.learn.schedule import last_scheduled
from agentctl.search.history import History
from agentctl.search.session_jobs import SessionJobs
from agentctl.store.heartbeats import last_beat, totals_heartbeat
from agentctl.store.journal import Log
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.usage import MARK_BYTES, Quarter, Used, usage_log, usage_logs
from agentctl.verbs.usage.gone import Gone
from agentctl.verbs.usage.tallies import Holding, counts_of, holdings_of

_SHARE_OF_A_NIGHT = 0.2


def keep_totals(learner: Learner) -> Iterator[DreamOutcome]:
    """It has no outcomes. What it cannot read keeps the totals that it had, with a warning."""
    if not learner.dry_run:
        with locked(learner.home.path, "totals"):
            _keep(learner)
    yield from ()


def keep_totals_if_due(learner: Learner) -> None:
    """For a night that is not run: the agent still spends, and transcripts still go."""
    scheduled = last_scheduled(learner.settings.dream_schedule, time.time()) or ""
    kept_at = last_beat(totals_heartbeat(learner.home.path)) or ""
    if kept_at < scheduled and not learner.dry_run:
        with suppress(Locked), locked(learner.home.path, "totals", wait=0):
            _keep(learner)


def _keep(learner: Learner) -> None:
    # Everyone's tokens were paid for.
    home = replace(learner.home, is_owners_only=False)
    met = Problems(home.agent, learner.problems.seconds_left() * _SHARE_OF_A_NIGHT)
    # Apart from `met`, and with no deadline: a line that was not read must not be replaced.
    journaled = Problems(home.agent, is_writer=True)
    gone = Gone(home, journaled)
    holdings = holdings_of(History(home, met), gone.find)
    gone.restore_projects(holdings)
    jobs = SessionJobs(home, Problems(home.agent))
    months: dict[str, list[Used]] = defaultdict(list)
    for entry in (_entry(it, jobs, gone.firsts) for it in holdings if it.tallies):
        months[entry.at[:7]].append(entry)
    # The latest first: a line only moves forward, so a kill leaves it twice and never nowhere.
    for month in sorted({*months, *usage_logs(home.path, journaled)}, reverse=True):
        entries = [*gone.entries(month), *months[month]]
        if journaled.errors:
            break
        _write(usage_log(home.path, month), _screened(learner, entries))
    for error in (*met.errors, *journaled.errors):
        learner.problems.warn(error.code, f"usage was not all journaled: {error.message}")
    if journaled.errors:
        return
    with storing(beat := totals_heartbeat(home.path)):
        beat.touch(mode=0o600)


def _entry(holding: Holding, jobs: SessionJobs, firsts: Container[bytes]) -> Used:
    first = holding.tallies[0]
    marks = [it.to_bytes(MARK_BYTES, sys.byteorder, signed=True) for it in holding.marks]
    return Used(
        at=max(it.timestamp for it in holding.tallies),
        runtime=first.runtime,
        session_id=first.session_id,
        cwd=holding.cwd or None,
        project=first.project,
        job=jobs.of(first.runtime, first.session_id),
        quarters=tuple(
            Quarter(
                max(0, int(to_epoch(it.timestamp))),
                it.model,
                it.provider,
                counts_of(it),
                it.cost_usd,
                it.is_own_cost,
            )
            for it in holding.tallies
        ),
        # It opens as the line that it replaces does, by which that one is known after a kill.
        marks=b"".join(sorted(dict.fromkeys(marks), key=lambda it: it not in firsts)),
    )


def _screened(learner: Learner, entries: list[Used]) -> list[Used]:
    """An excluded project's tokens are kept, since they were paid for, but not its name."""
    if not (screen := learner.screen):
        return entries
    covers = screen.excluded.covers
    return [
        replace(it, cwd=None, project=None) if covers(it.cwd) or covers(it.project) else it
        for it in entries
    ]


def _write(log: Log[Used], entries: Sequence[Used]) -> None:
    """Only if it changes. A damaged line stays, for a person to mend."""
    in_order = sorted(entries, key=lambda it: (it.session_id, it.at, it.marks))
    quiet = Problems("", is_writer=True)
    damaged = {number for number, it in log.lines(quiet) if isinstance(it, Exception)}
    with storing(log.path):
        old = log.path.read_bytes() if log.path.exists() else b""
    kept = [line + b"\n" for number, line in enumerate(old.split(b"\n"), 1) if number in damaged]
    new = b"".join(kept) + msgspec.json.Encoder().encode_lines(in_order)
    with storing(log.path):
        if not new:
            log.path.unlink(missing_ok=True)
        elif new != old:
            log.path.parent.mkdir(mode=0o700, exist_ok=True)
            replace_file(log.path, new)
