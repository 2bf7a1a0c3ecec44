"""How long a skill has gone unused, by more evidence than the clock's."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from agentctl.core.elapsed import DAY, leaps, witnessed
from agentctl.core.projects import project_of
from agentctl.core.times import from_epoch, to_epoch
from agentctl.learn.learner import Learner
from agentctl.store.journal.changes import change_log
from agentctl.store.journal.diary import diary
from agentctl.store.journal.skill_states import ProjectDay, Watch, project_day_log
from agentctl.store.pauses import Pause, seconds_paused
from agentctl.verbs.rows import SessionRow

# Even where the runtime deletes nothing, people do.
LONGEST_GAP_DAYS = 30
# A longer silence is a wrong year, or a home that was not in use. Neither shows a skill's disuse.
_LONGEST_SILENCE_DAYS = 300
# How long a project counts as in use after a session, so that a weekend is no break.
_IN_USE_DAYS = 7


class Calendar:
    """What a home's sessions and nights show of the time that has passed."""

    def __init__(self, learner: Learner, sessions: Sequence[SessionRow], now: str) -> None:
        self._now = now
        self._sessions = [(it.timestamp, it.session_id) for it in sessions if it.timestamp <= now]
        self._witnessed = witnessed(self._latest, now)
        home, problems = learner.home.path, learner.problems
        self._misdated = _misdated((it.at for it in diary(home).read(problems)), now)
        firsts = (next(log.read(problems), None) for log in (diary(home), change_log(home)))
        self._first_record = min((it.at for it in firsts if it), default=now)

    def true_time(self, at: str) -> str:
        """What is dated like a night whose clock was wrong had happened by the next right one."""
        near = (
            right
            for wrong, right in self._misdated
            if at and abs(to_epoch(at) - to_epoch(wrong)) < DAY
        )
        return max(near, default=at)

    def covered(self, watches: Sequence[Watch]) -> list[tuple[str, str]]:
        """In order, the stretches that runs watched, less each leap that lacks witnesses."""
        watches = [it for it in watches if it.at <= self._now]
        signs = {at for at, _ in self._sessions}.union(*((it.since, it.at) for it in watches))
        doubted = [
            (start, end)
            for start, end in leaps(signs, LONGEST_GAP_DAYS)
            if not self._is_witnessed(end)
            or to_epoch(end) - to_epoch(start) > _LONGEST_SILENCE_DAYS * DAY
        ]
        stretches = []
        for watch in watches:
            since = watch.since
            for start, end in (it for it in doubted if watch.since <= it[0] < watch.at):
                stretches.append((since, start))
                since = end
            stretches.append((since, watch.at))
        return sorted(stretches)

    def _is_witnessed(self, end: str) -> bool:
        """A leap from before agentctl came is a quiet spell in old history: one session will do."""
        is_history = end < self._first_record and any(at >= end for at, _ in self._sessions)
        return is_history or end <= self._witnessed

    def _latest(self, until: str, but: Collection[str]) -> tuple[str, str] | None:
        return max(
            (it for it in self._sessions if it[0] <= until and it[1] not in but), default=None
        )


class ProjectDays:
    """When each project was in use. Work elsewhere shows nothing of its skills' disuse."""

    def __init__(self, learner: Learner, sessions: Sequence[SessionRow], now: str) -> None:
        self._learner, self._now = learner, now
        self._sessions = [it for it in sessions if it.timestamp <= now]
        self._project_of = cache(lambda folder: str(project_of(folder)))
        self._log = project_day_log(learner.home.path)
        self._journaled: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for day in self._log.read(learner.problems):
            self._journaled[day.project][day.worked_at[:10]] = day.worked_at

    def within(self, project: str, stretches: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """In order, the parts of `stretches` in which it was in use."""
        in_use: list[tuple[str, str]] = []
        for at in self._worked_at(project):
            start = in_use.pop()[0] if in_use and at <= in_use[-1][1] else at
            in_use.append((start, from_epoch(to_epoch(at) + _IN_USE_DAYS * DAY)))
        parts = ((max(a, c), min(b, d)) for a, b in stretches for c, d in in_use)
        return sorted((since, until) for since, until in parts if since < until)

    def _worked_at(self, project: str) -> list[str]:
        """One time for each day. It journals the new ones, as their transcripts will be deleted."""
        known = self._journaled[project]
        new = {
            it.timestamp[:10]: it.timestamp
            for it in self._sessions
            if it.timestamp[:10] not in known and it.cwd and self._project_of(it.cwd) == project
        }
        if new and not self._learner.dry_run:
            days = (ProjectDay(at=self._now, project=project, worked_at=it) for it in new.values())
            self._log.append(*days)
        known |= new
        return sorted(known.values())


def days_since(start: str, stretches: Sequence[tuple[str, str]], pauses: Sequence[Pause]) -> float:
    seconds = 0.0
    for since, until in stretches:
        if (start := max(start, since)) < until:
            seconds += to_epoch(until) - to_epoch(start) - seconds_paused(pauses, start, until)
            start = until
    return seconds / DAY


def _misdated(nights: Iterable[str], now: str) -> list[tuple[str, str]]:
    """Each night that is out of order or in the future, with the next that is neither."""
    found: list[tuple[str, str]] = []
    right: list[str] = []
    ahead: list[str] = []
    behind: list[str] = []
    for at in nights:
        if at > now:
            ahead.append(at)
            continue
        found += [(it, at) for it in ahead]
        ahead = []
        if right and at < right[-1]:
            behind.append(at)
            # Of two runs of nights that disagree, the shorter had the wrong clock.
            if len(behind) > len(right) - (agreed := bisect(right, behind[0])):
                right[agreed:], behind = sorted(behind), []
        else:
            found += [(it, at) for it in behind]
            right.append(at)
            behind = []
    return found + [(it, now) for it in ahead + behind]
