"""How often each skill was used, by the transcripts and the journal, and which jobs name it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES, folders_of, runtimes_of
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.runtimes.schedulers import Job, scheduled_jobs
from agentctl.runtimes.scripts import Reached, files_reached
from agentctl.runtimes.transcripts import SkillUse, argument
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.store.jobs import applied_jobs
from agentctl.store.journal.skill_states import Standing, standings
from agentctl.verbs.rows import SkillRow

# Linux's PATH_MAX: nothing was read at a longer path.
MAX_PATH_CHARS = 4096
# How far below its skill's folder a script may lie.
MAX_SCRIPT_DEPTH = 8


def add_usage(
    home: Home, skills: Sequence[SkillRow], problems: Problems, since: str | None = None
) -> None:
    """Set `uses`, `last_used` and `jobs`. The journal is trusted for the uses before `since`."""
    if not skills:
        return
    times = times_used(home, skills, problems, since)
    ours = [Job(it.name, f"{it.name}\n{it.prompt}") for it in applied_jobs(home.path, problems)]
    jobs = _jobs_naming(home, skills, problems, ours)
    for other, number_of_row in _shared_with_others(home, skills, problems):
        numbers, rows = zip(*number_of_row, strict=True)
        for place, found in times_used(other, rows, problems, since).items():
            times[numbers[place]] += found
        for number, names in zip(numbers, _jobs_naming(other, rows, problems), strict=True):
            jobs[number] += names
    # The journal has only totals.
    journaled = {} if home.narrowing.splits_a_runtime else standings(home.path, problems)
    for number, skill in enumerate(skills):
        live, kept = times[number], journaled.get((skill.runtime, skill.name), Standing())
        skill.uses = max(len(live), kept.uses + sum(time > kept.last_used for time in live))
        skill.last_used = max([kept.last_used, *live]) or None
        if jobs[number]:
            skill.jobs = sorted(set(jobs[number]))


def _jobs_naming(
    home: Home, skills: Sequence[SkillRow], problems: Problems, ours: Sequence[Job] = ()
) -> list[list[str]]:
    """For each skill. `ours` are the ledger's jobs, which count for every runtime."""
    jobs = {
        runtime: [
            Job(job.name, job.text.lower())
            for folder in folders_of(RUNTIMES[runtime], home)
            for job in (*ours, *scheduled_jobs(runtime, folder, problems))
        ]
        for runtime in {skill.runtime for skill in skills}
    }

    def names(job: Job, name: str) -> bool:
        whole = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
        return name in job.text and bool(re.search(whole, job.text))

    return [
        [job.name for job in jobs[skill.runtime] if names(job, _bare(skill.name).lower())]
        for skill in skills
    ]


def _bare(name: str) -> str:
    """Without its plugin's."""
    return name.rpartition(":")[2] or name


def _shared_with_others(
    home: Home, skills: Sequence[SkillRow], problems: Problems
) -> Iterator[tuple[Home, list[tuple[int, SkillRow]]]]:
    """The home as each runtime that is not the ledger's sees it, with the skills that it loads too.

    With no runtime named, each has rows of its own.
    """
    if home.runtime is None:
        return
    numbers = {os.path.realpath(skill.path): number for number, skill in enumerate(skills)}
    for runtime in runtimes_of(replace(home, runtime=None, runtime_home=None)):
        if runtime.name == home.runtime:
            continue
        other = replace(home, runtime=runtime.name, runtime_home=None)
        # What is wrong with another runtime's skills is no concern of this agent's.
        quiet = Problems(home.agent, problems.seconds_left())
        shared = [
            (number, replace(skills[number], runtime=runtime.name, name=it.name, path=str(path)))
            for it in runtime.knowledge.skills(other, quiet)
            if (number := numbers.get(os.path.realpath(path := it.document.path))) is not None
        ]
        if shared:
            yield other, shared


def times_used(
    home: Home, skills: Sequence[SkillRow], problems: Problems, since: str | None
) -> dict[int, list[str]]:
    """By each skill's number."""
    index = _SkillIndex(home, skills)
    prefilters = {
        runtime.name: Prefilter.for_markers([*runtime.sessions.SKILL_MARKERS, *index.markers])
        for runtime in runtimes_of(home)
    }

    def uses(reader: Reader) -> Iterator[tuple[EventKey, tuple[set[int], str]]]:
        runtime = reader.transcript.runtime
        for event in reader.events(prefilters[runtime]):
            # What a script did, its steps say too.
            if event.script != "whole" and (used := _used_by(event, reader, index)):
                yield key_of(event), (used, reader.timestamp(event))

    times: dict[int, list[str]] = defaultdict(list)
    for used, timestamp in History(home, problems, since).collect(uses):
        for number in used:
            times[number].append(timestamp)
    return times


def _used_by(event: Event, reader: Reader, index: "_SkillIndex") -> set[int]:
    runtime, used, started = reader.transcript.runtime, set(), set()
    for use in reader.sessions.skill_uses(event):
        used |= index.find(use, runtime, reader.cwd(event))
    if event.kind != "tool_call":
        return used
    for path, is_run in _reached(event, reader, index.markers):
        found = index.holding(path, runtime, reader.cwd(event))
        used |= found
        if found and is_run and (path.startswith("$") or os.path.lexists(path)):
            started |= found
    # A call has no id where the runtime keeps no results.
    if not (used and event.call_id):
        return used
    result = reader.partner(event)
    if result and not result.is_error:
        return used
    # A script that exits with 1, as a linter does, has still run.
    return set() if result and result.decision and not result.decision.allowed else started


def _reached(call: Event, reader: Reader, markers: Iterable[str]) -> Iterator[Reached]:
    for line in reader.sessions.commands(call):
        given = argument(call, "workdir") or argument(call, "working_directory") or ""
        given = re.sub(r"^~(?=/|$)", lambda _: str(reader.home.path), given)
        cwd = os.path.join(reader.cwd(call) or "", given)
        if any(marker in line or marker in cwd for marker in markers):
            yield from files_reached(line, cwd, {"HOME": str(reader.home.path)})


class _SkillIndex:
    """Finds the listed skills, by their numbers, that a use means."""

    def __init__(self, home: Home, skills: Sequence[SkillRow]) -> None:
        self._home = home
        self._by_name: dict[tuple[str, str | None], set[int]] = defaultdict(set)
        self._by_path: dict[str, set[int]] = defaultdict(set)
        self._by_place_in_home: dict[str, set[int]] = defaultdict(set)
        self._by_bare_name: dict[tuple[str, str | None], set[int]] = defaultdict(set)
        self._skills = skills
        # A command that reaches into a skill's folder has one of these, or its own folder has.
        self.markers: set[str] = set()
        for number, skill in enumerate(skills):
            self._by_name[skill.runtime, skill.name].add(number)
            self._by_bare_name[skill.runtime, _bare(skill.name)].add(number)
            for path in (skill.path, os.path.realpath(skill.path)):
                self._by_path[path].add(number)
                above = os.path.dirname(os.path.dirname(path))
                name = "skills" if "/skills/" in path else os.path.basename(above)
                # Others have more than one spelling in JSON.
                name = max(re.findall(r"[\w.-]+", name, re.ASCII), key=len, default="")
                self.markers |= {f"/{name}", f"{name}/"}
            self._by_place_in_home[skill.path.removeprefix(f"{home.path}/")].add(number)

    def find(self, use: SkillUse, runtime: str, cwd: str | None) -> set[int]:
        by_path = self._at(use.path, cwd) if use.path else None
        key = runtime, use.name
        return by_path or self._by_name.get(key) or self._by_bare_name.get(key, set())

    def holding(self, path: str, runtime: str, cwd: str | None) -> set[int]:
        """The skill in whose folder a file lies."""
        for _ in range(MAX_SCRIPT_DEPTH):
            path = os.path.dirname(path)
            file = f"{path}/{SKILL_FILE}"
            if not path.startswith("$"):
                found = self._at(file, cwd)
            elif "/" in path:
                ending = file[file.index("/") :]
                found = {
                    number
                    for number, skill in enumerate(self._skills)
                    if skill.runtime == runtime and skill.path.endswith(ending)
                }
            else:
                break
            if found:
                return found
        return set()

    def _at(self, path: str, cwd: str | None) -> set[int] | None:
        if len(path) + len(cwd or "") > MAX_PATH_CHARS:
            return None
        for spelling in ("~/", "$HOME/", "${HOME}/"):
            if path.startswith(spelling):
                path = f"{self._home.path}/{path.removeprefix(spelling)}"
        path = os.path.normpath(os.path.join(cwd or "", path))
        if found := self._by_path.get(path):
            return found
        # A home that was moved or copied still has its old path in its transcripts. A project's
        # skill has the same ending as the user's, but lies in the session's folder.
        for position in (n for n, char in enumerate(path) if char == "/"):
            found = self._by_place_in_home.get(path[position + 1 :])
            if found and path[:position] != cwd and not os.path.lexists(path):
                return found
        return None
