"""How often each skill was used, from one pass over the transcripts and from the journal."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import runtimes_of
from agentctl.runtimes.transcripts import SkillUse
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.store.journal.skill_states import Standing, standings
from agentctl.verbs.rows import SkillRow

# Linux's PATH_MAX: nothing was read at a longer path.
MAX_PATH_CHARS = 4096


def add_usage(
    home: Home, skills: Sequence[SkillRow], problems: Problems, since: str | None = None
) -> None:
    """Set `uses` and `last_used` of each row. The journal is trusted for those before `since`."""
    if not skills:
        return
    times = _times_used(home, skills, problems, since)
    for other, number_of_row in _shared_with_others(home, skills, problems):
        numbers, rows = zip(*number_of_row, strict=True)
        for place, found in _times_used(other, rows, problems, since).items():
            times[numbers[place]] += found
    journaled = standings(home.path, problems)
    for number, skill in enumerate(skills):
        live, kept = times[number], journaled.get((skill.runtime, skill.name), Standing())
        skill.uses = max(len(live), kept.uses + sum(time > kept.last_used for time in live))
        skill.last_used = max([kept.last_used, *live]) or None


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


def _times_used(
    home: Home, skills: Sequence[SkillRow], problems: Problems, since: str | None
) -> dict[int, list[str]]:
    """By each skill's number."""
    index = _SkillIndex(home, skills)
    prefilters = {
        runtime.name: Prefilter.for_markers(runtime.sessions.SKILL_MARKERS)
        for runtime in runtimes_of(home)
    }

    def uses(reader: Reader) -> Iterator[tuple[EventKey, tuple[set[int], str]]]:
        runtime = reader.transcript.runtime
        for event in reader.events(prefilters[runtime]):
            used = set()
            # What a script read, its steps say too.
            for use in () if event.script == "whole" else reader.sessions.skill_uses(event):
                used |= index.find(use, runtime, reader.cwd(event))
            # A call has no id where the runtime keeps no results.
            if used and event.kind == "tool_call" and event.call_id:
                result = reader.partner(event)
                if result is None or result.is_error:
                    continue
            if used:
                yield key_of(event), (used, reader.timestamp(event))

    times: dict[int, list[str]] = defaultdict(list)
    for used, timestamp in History(home, problems, since).collect(uses):
        for number in used:
            times[number].append(timestamp)
    return times


class _SkillIndex:
    """Finds the listed skills, by their numbers, that a use means."""

    def __init__(self, home: Home, skills: Sequence[SkillRow]) -> None:
        self._home = home
        self._by_name: dict[tuple[str, str | None], set[int]] = defaultdict(set)
        self._by_path: dict[str, set[int]] = defaultdict(set)
        self._by_place_in_home: dict[str, set[int]] = defaultdict(set)
        for number, skill in enumerate(skills):
            self._by_name[skill.runtime, skill.name].add(number)
            for path in (skill.path, os.path.realpath(skill.path)):
                self._by_path[path].add(number)
            self._by_place_in_home[skill.path.removeprefix(f"{home.path}/")].add(number)

    def find(self, use: SkillUse, runtime: str, cwd: str | None) -> set[int]:
        by_path = self._at(use.path, cwd) if use.path else None
        return by_path or self._by_name.get((runtime, use.name), set())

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
