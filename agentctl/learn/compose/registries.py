"""Looking in the ledger's skill registries for a skill that someone has already written."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.frontmatter import read_document
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.signature import gist_of
from agentctl.core.words import words_of
from agentctl.learn.compose import github
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.programs import run_program
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.pauses import Paused
from agentctl.verbs.rows import CandidateRow

SECONDS_EACH = 30
MOST_SKILLS = 20_000
# In one run. GitHub allows as many in a minute.
MOST_SEARCHES = 10
# The share of a title's words that a skill's name and description must have.
COVERAGE = 0.6

_GIT_URL = re.compile(r"\w+://|[\w.-]+@[\w.-]+:|.*\.git/?$")


class Listed(NamedTuple):
    registry: str
    name: str
    # Within the registry.
    path: str
    words: set[str]


class Registries:
    """Each is read once, or searched once for a subject, when a skill is about to be written."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        listed = dict.fromkeys(learner.settings.skill_registries)
        # `github:team/skills.git` and `github://team/skills` are for git, through an alias.
        self._to_search = [
            it for it in listed if it.startswith(github.PREFIX) and not _GIT_URL.match(it)
        ]
        self._folders = [it for it in listed if it not in self._to_search]
        self._searched: dict[tuple[str, tuple[str, ...]], list[Listed]] = {}

    def match_for(self, candidate: CandidateRow) -> Listed | None:
        if found := _best(self._skills, candidate):
            return found
        # GitHub is last, so that nothing is sent for a skill that is nearer at hand.
        if self._learner.dry_run or not self._to_search or _best(self._own(candidate), candidate):
            return None
        return next(filter(None, (_best(it, candidate) for it in self._results(candidate))), None)

    def _own(self, candidate: CandidateRow) -> Iterator[Listed]:
        """A stranger's skill is no reason to keep one of these from being updated."""
        for (kind, runtime, name), it in Learned(self._learner).usable().items():
            if (kind, runtime) == ("skill", candidate.runtime) and it.applies_in(candidate.cwd):
                yield Listed("", name, "", words_of(f"{name} {it.description}"))

    def _results(self, candidate: CandidateRow) -> Iterator[list[Listed]]:
        for registry in tuple(self._to_search):
            if not (keywords := github.keywords_for(candidate.title, candidate.idea)):
                self._warn_of_a_part(registry, "a candidate has too few words that may be sent")
            elif (key := (registry, keywords)) in self._searched:
                yield self._searched[key]
            elif len(self._searched) >= MOST_SEARCHES:
                self._warn_of_a_part(registry, f"a run makes at most {MOST_SEARCHES} searches")
            else:
                self._searched[key] = self._search(registry, keywords)
                yield self._searched[key]

    def _search(self, registry: str, keywords: tuple[str, ...]) -> list[Listed]:
        with self._skipping(registry):
            found, is_whole = github.search(self._learner.home, registry, keywords, SECONDS_EACH)
            if not is_whole:
                self._warn_of_a_part(registry, "GitHub cut a search short")
            return [
                Listed(registry, name, place, words_of(f"{name} {about}"))
                for name, place, about in found
            ]
        # GitHub may ban a login that goes on after a refusal.
        self._to_search.remove(registry)
        return []

    def _warn_of_a_part(self, registry: str, cause: str) -> None:
        warning = f"the skill registry {registry} was not searched in full: {cause}"
        self._learner.problems.warn("partly_searched", redact(warning))

    @cached_property
    def _skills(self) -> list[Listed]:
        skills: list[Listed] = []
        for registry in self._folders:
            with self._skipping(registry):
                skills += self._read(registry)
        return skills

    @contextmanager
    def _skipping(self, registry: str) -> Iterator[None]:
        try:
            yield
        except Paused:
            raise
        except (OSError, AgentctlError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message
            warning = redact(f"skipped the skill registry {registry}: {cause}")
            self._learner.problems.warn("registry_unreachable", warning)

    def _read(self, registry: str) -> list[Listed]:
        home, deadline = self._learner.home, time.monotonic() + SECONDS_EACH
        place = str(home.expand(registry)) if registry.startswith("~") else registry
        if not _GIT_URL.match(registry):
            os.listdir(place)
            return list(_skills_in(Path(place), registry))
        if self._learner.dry_run:
            return []
        with TemporaryDirectory(prefix="agentctl-registry-") as folder:
            # With no links, nothing in it can lead to a file of the home.
            clone = ["clone", "-q", "--depth=1", "--template=", "-c", "core.symlinks=false"]
            run_program(home, ["git", *clone, "--", place, folder], deadline)
            return list(_skills_in(Path(folder), registry))


def _best(skills: Iterable[Listed], candidate: CandidateRow) -> Listed | None:
    title = gist_of(candidate.title)
    all_words = title | words_of(candidate.idea)

    def score(skill: Listed) -> float:
        name, shared = words_of(skill.name), len(title & skill.words)
        covered = shared / len(title) if shared > 1 and name & all_words else 0
        # Among everyone's skills, some name is made of any two words of an idea.
        if skill.registry == github.EVERYWHERE:
            return covered if name <= all_words else 0
        return len(name) if len(name) > 1 and name <= all_words else covered

    best = max(skills, key=score, default=None)
    return best if best and score(best) >= COVERAGE else None


def _skills_in(top: Path, registry: str) -> Iterator[Listed]:
    problems, count = Problems(registry, SECONDS_EACH), 0
    for folder, folders, _ in os.walk(top):
        problems.check_deadline()
        folders[:] = sorted(set(folders) - {".git", "node_modules"})
        # The walk enters no link, as one may loop, but a skill is often installed as one.
        links = [each for each in folders if os.path.islink(os.path.join(folder, each))]
        paths = (Path(folder, each, SKILL_FILE) for each in ("", *links))
        for path in filter(os.path.isfile, paths):
            if (count := count + 1) > MOST_SKILLS:
                raise AgentctlError(f"it has more than {MOST_SKILLS:,} skills", hint="split it")
            with problems.reading(path):
                fields = read_document(path).fields
                name = fields.get("name", path.parent.name)[:100]
                words = words_of(f"{name} {fields.get('description', '')[:1024]}")
                yield Listed(registry, name, str(path.relative_to(top)), words)
