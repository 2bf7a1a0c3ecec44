"""Offering the night's skills to a repository. Its work tree, index and HEAD are never touched."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory

from agentctl.core.errors import AgentctlError
from agentctl.core.projects import project_of
from agentctl.core.writes import replace_file
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.form import without_openings
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.programs import ProgramFailed, run_program
from agentctl.runtimes.folders import real
from agentctl.store.journal.diary import Dream, DreamOutcome, whole_nights
from agentctl.store.pauses import Paused
from agentctl.store.places import state_dir

SECONDS = 90

# Splitting an index of ours would expire the shared half of the repository's own.
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.splitIndex=false")
_GIT = ("git", *(word for setting in _SETTINGS for word in ("-c", setting)))
_IDENTITY = {"user.name": "agentctl", "user.email": "agentctl@localhost"}
_REMOTE = "origin"
_BASES = tuple(f"refs/remotes/{_REMOTE}/{name}" for name in ("HEAD", "main", "master"))


class _Repository:
    def __init__(self, learner: Learner, top: Path, scratch: str) -> None:
        self.top = top
        self._home = learner.home
        self._deadline = time.monotonic() + SECONDS
        self._env = {"GIT_INDEX_FILE": f"{scratch}/index"}

    def run(self, *command: str, stdin: bytes = b"") -> bytes:
        return run_program(self._home, command, self._deadline, stdin, str(self.top), self._env)

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*_GIT, *arguments, stdin=stdin)).strip()

    def ask(self, *arguments: str) -> str | None:
        with suppress(ProgramFailed):
            return self.git(*arguments)
        return None

    def trees(self, base: str | None, files: Mapping[str, bytes]) -> tuple[str, str]:
        """Before and after, made in an index of our own."""
        self.git("read-tree", base or "--empty")
        before = self.git("write-tree")
        for path, text in files.items():
            blob = self.git("hash-object", "-w", "--no-filters", "--stdin", stdin=text)
            self.git("update-index", "--add", "--cacheinfo", "100644", blob, path)
        return before, self.git("write-tree")

    def commit(self, tree: str, parent: str, message: str) -> str:
        unset = (f"{key}={it}" for key, it in _IDENTITY.items() if not self.ask("config", key))
        identity = (word for setting in unset for word in ("-c", setting))
        return self.git(*identity, "commit-tree", "-p", parent, tree, stdin=message.encode())


def offer(learner: Learner, dream: Dream) -> Iterator[DreamOutcome]:
    if learner.dry_run or not learner.settings.pr_on_complete:
        return
    # A slow model may have used up the run's time, and the next run offers only what is newer.
    learner.problems.restart_clock(SECONDS)
    if not (skills := _new_skills(learner)):
        return
    try:
        yield from _offer(learner, dream, skills)
    except AgentctlError:
        reason = "it could not be offered, and the next run tries again"
        for skill in skills:
            yield DreamOutcome(phase="offer", result="pending", name=skill.key.name, reason=reason)
        raise


def _offer(learner: Learner, dream: Dream, skills: Sequence[Lesson]) -> Iterator[DreamOutcome]:
    name = f"{dream.started[:10]}-{os.urandom(3).hex()}"
    with TemporaryDirectory(prefix="agentctl-") as scratch:
        repository = _repository_for(learner, skills[0], scratch)
        # From what is published, so that no commit of the person's own goes out with ours.
        published = next(filter(None, (_full_name(repository, ref) for ref in _BASES)), None)
        base = published or repository.ask("rev-parse", "-q", "--verify", "HEAD")
        files = {
            _path_in(repository, learner, skill): _text_for(repository, skill) for skill in skills
        }
        before, after = repository.trees(base, files)
        if before == after:
            return
        title = f"Learn {', '.join(skill.key.name for skill in skills)}"[:200]
        if base:
            commit = repository.commit(after, base, f"{title}\n")
            repository.git("update-ref", f"refs/heads/dream/{name}", commit, "")
        # Made first, as a push that hangs uses up the time.
        changes = repository.run(*_GIT, "diff-tree", "-p", "--binary", before, after)
        try:
            if published and (project := _project_of(repository)):
                link = _open(repository, project, f"dream/{name}", published, title, body_of(dream))
                yield DreamOutcome(phase="offer", result="pull_request", name=link, reason=title)
                return
            why = (
                f"gh has no token for {_REMOTE}"
                if published
                else f"there is no branch on {_REMOTE} to offer to"
            )
        except Paused:
            raise
        except AgentctlError as error:
            learner.problems.error(error)
            why = "the pull request could not be opened"
        patch = state_dir(learner.home.path) / "patches" / f"{name}.patch"
        replace_file(patch, changes)
        yield DreamOutcome(phase="offer", result="patch", name=str(patch), reason=why)


def body_of(dream: Dream) -> str:
    """In a fence that nothing inside it can close, so that no word becomes a link or a mention."""
    lines = [
        f"{it.result}: {it.name}" + f" ({it.reason})" * bool(it.reason) for it in dream.outcomes
    ]
    text = "\n".join([dream.summary, dream.counts.in_words(), "", *lines])[:60_000]
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"The diary of the dream-cycle of {dream.started}:\n\n{fence}text\n{text}\n{fence}\n"


def _new_skills(learner: Learner) -> list[Lesson]:
    """Since the last run, so with those that a person adopted by day."""
    runs = whole_nights(learner.home.path, learner.problems)
    last = next(filterfalse(_could_not_offer, runs), None)
    learned = Learned(learner)
    return [
        lesson
        for key, lesson in sorted(learned.usable().items())
        if key.kind == "skill" and not lesson.is_edited
        if any(change.at > (last.at if last else "") for change, _ in learned.history.get(key, ()))
    ]


def _could_not_offer(dream: Dream) -> bool:
    return any((it.phase, it.result) == ("offer", "pending") for it in dream.outcomes)


def _repository_for(learner: Learner, skill: Lesson, scratch: str) -> _Repository:
    home, named = learner.home, learner.settings.pr_repo
    for folder in [home.expand(named)] if named else [real(skill.path).parent, home.workspace]:
        if top := _Repository(learner, folder, scratch).ask("rev-parse", "--show-toplevel"):
            repository = _Repository(learner, Path(top), scratch)
            # A home is often a public repository, which ignores what is to stay private.
            path = _path_in(repository, learner, skill)
            if named or not repository.ask("check-ignore", "--", path):
                return repository
    if named:
        raise AgentctlError(
            f"cannot offer the night's skills: {named} is not a git repository",
            hint="correct it with `agentctl agents set AGENT pr_repo FOLDER`, and apply",
            code="no_repository",
        )
    # A patch needs no history.
    repository = _Repository(learner, Path(scratch), scratch)
    repository.git("init", "-q")
    return repository


def _path_in(repository: _Repository, learner: Learner, skill: Lesson) -> str:
    if (path := real(skill.path)).is_relative_to(repository.top):
        return str(path.relative_to(repository.top))
    return str(Path(learner.settings.pr_folder, skill.key.name, path.name))


def _text_for(repository: _Repository, skill: Lesson) -> bytes:
    """In its project's own repository a skill needs no opening, whose path is this machine's."""
    if str(project_of(repository.top)) != skill.project or real(skill.path).is_relative_to(
        repository.top
    ):
        return skill.text
    return without_openings(skill.text.decode(errors="replace")).encode()


def _full_name(repository: _Repository, ref: str) -> str | None:
    return repository.ask("rev-parse", "-q", "--verify", "--symbolic-full-name", ref)


def _project_of(repository: _Repository) -> str | None:
    """Origin as HOST/OWNER/NAME, if gh has a token for it."""
    url = repository.git("remote", "get-url", _REMOTE)
    found = re.fullmatch(
        r"(?:\w+://)?(?:[^@/]*@)?(\w[\w.-]*)(?::\d+/|[:/])([^/]+/[^/]+?)(?:\.git)?/?", url
    )
    with suppress(ProgramFailed):
        if found and repository.run("gh", "auth", "token", "-h", found[1]):
            return f"{found[1]}/{found[2]}"
    return None


def _open(
    repository: _Repository, project: str, branch: str, base: str, title: str, body: str
) -> str:
    alone = ("--no-follow-tags", "--recurse-submodules=no")
    repository.git("push", "-q", *alone, _REMOTE, f"refs/heads/{branch}:refs/heads/{branch}")
    into = base.removeprefix(f"refs/remotes/{_REMOTE}/")
    create = ("gh", "pr", "create", "--head", branch, "--base", into, "--title", title)
    # Left to choose, gh prefers a remote named `upstream`, which may be strangers'.
    said = repository.run(*create, "--repo", project, "--body-file", "-", stdin=body.encode())
    return said.decode(errors="replace").strip().rpartition("\n")[2] or branch
