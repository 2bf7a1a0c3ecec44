"""Looking in the ledger's skill registries for a skill that someone has already written."""

import os
import re
import time
from collections.abc import Iterator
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
from agentctl.learn.learner import Learner
from agentctl.learn.programs import run_program
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.pauses import Paused
from agentctl.verbs.rows import CandidateRow

SECONDS_EACH = 30
MOST_SKILLS = 20_000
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
    """Each is read once, and only when a skill is about to be written."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def match_for(self, candidate: CandidateRow) -> Listed | None:
        title = gist_of(candidate.title)
        all_words = title | words_of(candidate.idea)

        def score(skill: Listed) -> float:
            name = words_of(skill.name)
            if len(name) > 1 and name <= all_words:
                return len(name)
            shared = len(title & skill.words)
            return shared / len(title) if shared > 1 and name & all_words else 0

        best = max(self._skills, key=score, default=None)
        return best if best and score(best) >= COVERAGE else None

    @cached_property
    def _skills(self) -> list[Listed]:
        skills: list[Listed] = []
        for registry in self._learner.settings.skill_registries:
            try:
                skills += self._read(registry)
            except Paused:
                raise
            except (OSError, AgentctlError) as error:
                cause = error.strerror if isinstance(error, OSError) else error.message
                warning = redact(f"skipped the skill registry {registry}: {cause}")
                self._learner.problems.warn("registry_unreachable", warning)
        return skills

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
