"""The table of operations. Each class is a request, and its base names its result.

Unless it says otherwise with `who`, it is for the agent's own user and for root.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agentctl.apply.result import ApplyResult
from agentctl.apply.spec import Spec
from agentctl.core.home import Narrowing
from agentctl.core.projects import Scope
from agentctl.learn.results import Choices, Done, Estimate, Exported, Indexed, Listing, Tuned
from agentctl.operations.base import Operation, Target, owner_or_root_by_name
from agentctl.store.journal.diary import Dream
from agentctl.store.journal.verdicts import Proposal
from agentctl.store.ledger.roster import Member
from agentctl.store.pauses import Pause
from agentctl.store.tasks import TuningTask
from agentctl.verbs.health_rows import CheckRow
from agentctl.verbs.run_rows import ThinkTreeRow


class Apply(Operation[ApplyResult], frozen=True, tag="apply"):
    who = owner_or_root_by_name
    seconds = 60

    spec: Spec

    def perform(self, target: Target) -> ApplyResult:
        from agentctl.apply.worker import carry_out

        return carry_out(self.spec)


class PauseHome(Operation[Pause | None], frozen=True, tag="pause"):
    who = owner_or_root_by_name
    seconds = 50
    needs_entry = False
    # A runaway agent may be what has filled the log's disk.
    needs_log = False
    half_done = "its pause is recorded, but not confirmed"

    pause: Pause

    def prepare_as_root(self, member: Member) -> None:
        from agentctl.learn.brake import record_as_root

        record_as_root(member.login, self.pause)

    def for_the_log(self) -> dict[str, object]:
        return {"reason": self.pause.reason} if self.pause.reason else {}

    def perform(self, target: Target) -> Pause | None:
        from agentctl.learn.brake import pause_home

        return pause_home(Path.home(), self.pause)


class UnpauseHome(Operation[Pause | None], frozen=True, tag="unpause"):
    who = owner_or_root_by_name
    seconds = 50
    needs_entry = False

    keeps_own: bool

    def prepare_as_root(self, member: Member) -> None:
        from agentctl.learn.brake import record_as_root

        record_as_root(member.login, None)

    def perform(self, target: Target) -> Pause | None:
        from agentctl.learn.brake import unpause_home

        return unpause_home(Path.home(), self.keeps_own)


class Adopt(Operation[Done], frozen=True, tag="curate.adopt"):
    id: str
    name: str | None = None
    scope: Scope | None = None
    project: str | None = None
    # The digest of the draft that a person was shown, and the text that they gave it.
    seen: str | None = None
    description: str | None = None
    body: str | None = None
    despite_guard: bool = False

    def for_the_log(self) -> dict[str, object]:
        is_edited = (self.description, self.body) != (None, None)
        marks = {"edited": is_edited, "despite_guard": self.despite_guard}
        return super().for_the_log() | {mark: True for mark, is_so in marks.items() if is_so}

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.candidates import Review, adopt

        review = Review(self.seen, self.description, self.body, self.despite_guard)
        return adopt(target.learner(), self.id, self.name, self.scope, self.project, review)


class Reject(Operation[Done], frozen=True, tag="curate.reject"):
    id: str
    reason: str | None = None

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.candidates import reject

        return reject(target.learner(), self.id, self.reason)


class Retry(Operation[Done], frozen=True, tag="curate.retry"):
    id: str

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.candidates import retry

        return retry(target.learner(), self.id)


class Pin(Operation[Done], frozen=True, tag="curate.pin"):
    name: str
    runtime: str | None
    pinned: bool

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.lessons import pin

        return pin(target.learner(), self.name, self.runtime, self.pinned)


class Archive(Operation[Done], frozen=True, tag="curate.archive"):
    name: str
    runtime: str | None

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.lessons import archive

        return archive(target.learner(), self.name, self.runtime)


class Restore(Operation[Done], frozen=True, tag="curate.restore"):
    name: str
    runtime: str | None

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.lessons import restore

        return restore(target.learner(), self.name, self.runtime)


class Rollback(Operation[Done], frozen=True, tag="curate.rollback"):
    name: str
    runtime: str | None
    to: str | None

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.lessons import rollback

        return rollback(target.learner(), self.name, self.runtime, self.to)


class ExportSkill(Operation[Proposal], frozen=True, tag="curate.export"):
    is_read = True

    name: str
    runtime: str | None

    def perform(self, target: Target) -> Proposal:
        from agentctl.learn.curate.share import export

        return export(target.learner(), self.name, self.runtime)


class ExportLesson(Operation[Exported], frozen=True, tag="library.export"):
    is_read = True

    name: str
    runtime: str | None
    # In place of its own.
    description: str | None = None

    def perform(self, target: Target) -> Exported:
        from agentctl.learn.curate.promote import export

        return export(target.learner(), self.name, self.runtime, self.description)


class ReceiveSkill(Operation[Done], frozen=True, tag="curate.receive"):
    skill: Proposal
    sender: str

    def for_the_log(self) -> dict[str, object]:
        return {"name": self.skill.name, "sender": self.sender}

    def perform(self, target: Target) -> Done:
        from agentctl.learn.curate.share import receive

        return receive(target.learner(), self.skill, self.sender)


class FindSession(Operation[list[str]], frozen=True, tag="curate.find"):
    is_read = True

    session: str

    def perform(self, target: Target) -> list[str]:
        from agentctl.learn.curate.withdraw import sessions_meant

        return sessions_meant(target.learner(), self.session)


class Withdraw(Operation[list[Done]], frozen=True, tag="curate.withdraw"):
    session: str
    erase: bool = False
    dry_run: bool = False

    def perform(self, target: Target) -> list[Done]:
        from agentctl.learn.curate.erase import beyond_reach, erase
        from agentctl.learn.curate.withdraw import foresee, withdraw
        from agentctl.learn.palace.visits import Visits

        learner = target.learner()
        if self.dry_run:
            done = foresee(learner, self.session, self.erase)
        else:
            done = withdraw(learner, self.session)
        if self.erase and not self.dry_run:
            done += erase(learner, done[0].name)
            if cause := Visits(learner, None).take_out(done[0].name):
                note = f"MemPalace may still hold it: {cause}"
                name = done[0].name
                done.append(
                    Done(action="erase", kind="session", name=name, changed=False, note=note)
                )
        return done + beyond_reach(learner) if self.erase else done


class RunDream(Operation[Dream | None], frozen=True, tag="dream.run"):
    dry_run: bool
    if_due: bool
    retry: bool
    since: str | None
    project: str | None = None
    runtime: str | None = None
    until: str | None = None

    def perform(self, target: Target) -> Dream | None:
        from agentctl.learn.dream import run

        learner, progress = target.learner(self.dry_run), target.watcher.on_progress
        learner.narrowing = Narrowing(self.project, self.runtime, self.until)
        return run(learner, self.if_due, self.retry, self.since, progress)


class ListTasks(Operation[Listing], frozen=True, omit_defaults=True, tag="dream.tasks"):
    is_read = True

    since: str | None
    name: str | None = None
    runtime: str | None = None
    choices: Choices | None = None

    def perform(self, target: Target) -> Listing:
        from agentctl.learn.tune.task_commands import listing

        return listing(target.learner(), self.since, self.name, self.runtime, self.choices)


class ImportTasks(Operation[Listing], frozen=True, omit_defaults=True, tag="dream.import"):
    tasks: list[TuningTask]
    name: str | None
    runtime: str | None = None
    choices: Choices | None = None
    replaces: bool = False

    def perform(self, target: Target) -> Listing:
        from agentctl.learn.tune.task_commands import keep

        learner = target.learner()
        return keep(learner, self.tasks, self.name, self.runtime, self.choices, self.replaces)


def _for_the_log(choices: Choices | None) -> dict[str, object]:
    it = choices or Choices()
    chosen: dict[str, object] = {"project": it.project, "backend": it.backend, "model": it.model}
    # Their text may hold a secret.
    chosen |= {"model_command": bool(it.model_command), "preferences": bool(it.preferences)}
    return {key: value for key, value in chosen.items() if value}


class DraftTasks(Operation[Listing], frozen=True, tag="dream.draft"):
    name: str
    runtime: str | None
    count: int
    choices: Choices | None

    def for_the_log(self) -> dict[str, object]:
        return super().for_the_log() | _for_the_log(self.choices)

    def perform(self, target: Target) -> Listing:
        from agentctl.learn.tune.task_commands import draft

        return draft(target.learner(), self.name, self.runtime, self.count, self.choices)


class TuningSubject(NamedTuple):
    name: str
    runtime: str | None
    since: str | None
    # None is the agent's own.
    tasks: list[TuningTask] | None


class EstimateTuning(Operation[Estimate], frozen=True, tag="dream.estimate", omit_defaults=True):
    is_read = True

    subject: TuningSubject
    choices: Choices | None = None

    def perform(self, target: Target) -> Estimate:
        from agentctl.learn.tune.commands import estimate

        return estimate(target.learner(), *self.subject, self.choices or Choices())


class Tune(Operation[Tuned], frozen=True, tag="dream.tune", omit_defaults=True):
    subject: TuningSubject
    dry_run: bool
    no_regression: bool
    choices: Choices | None = None

    def is_change(self) -> bool:
        """A program of the caller's choice runs as the agent's user, and may change anything."""
        return not self.dry_run or bool(self.choices and self.choices.model_command)

    def for_the_log(self) -> dict[str, object]:
        logged = {"name": self.subject.name} | _for_the_log(self.choices)
        return logged | ({"dry_run": True} if self.dry_run else {})

    def perform(self, target: Target) -> Tuned:
        from agentctl.learn.tune.commands import tune

        choices = self.choices or Choices()
        return tune(target.learner(self.dry_run), *self.subject, choices, self.no_regression)


class StartThinking(Operation[ThinkTreeRow], frozen=True, tag="think.start"):
    question: str
    force: bool
    wait: bool
    runtime: str | None
    session_id: str | None

    def perform(self, target: Target) -> ThinkTreeRow:
        from agentctl.think.start import start

        return start(
            target.learner(),
            self.question,
            force=self.force,
            wait=self.wait,
            runtime=self.runtime,
            session_id=self.session_id,
        )


class ResumeThinking(Operation[ThinkTreeRow], frozen=True, tag="think.resume"):
    run_id: str
    force: bool
    wait: bool

    def perform(self, target: Target) -> ThinkTreeRow:
        from agentctl.think.start import resume

        return resume(target.learner(), self.run_id, force=self.force, wait=self.wait)


class UpdateIndex(Operation[Indexed], frozen=True, tag="index.update", omit_defaults=True):
    rebuild: bool = False

    def perform(self, target: Target) -> Indexed:
        from agentctl.learn.indexing import update

        return update(target.learner(), target.watcher.on_progress, self.rebuild)


class ForgetSession(Operation[Indexed], frozen=True, tag="index.forget"):
    session: str

    def perform(self, target: Target) -> Indexed:
        from agentctl.learn.indexing import forget

        return forget(target.learner(), self.session, target.watcher.on_progress)


class NameInFleet(Operation[str], frozen=True, tag="index.name"):
    is_read = True

    def perform(self, target: Target) -> str:
        from agentctl.learn.indexing import name_in_the_fleet

        return name_in_the_fleet(target.learner())


class SetRecallUrl(Operation[str], frozen=True, tag="index.url"):
    url: str | None

    def perform(self, target: Target) -> str:
        from agentctl.learn.indexing import set_url

        return set_url(target.learner(), self.url)


class CallModels(Operation[list[CheckRow]], frozen=True, tag="doctor.call"):
    is_read = True

    def perform(self, target: Target) -> list[CheckRow]:
        from agentctl.health.live_call import try_each

        return try_each(target.learner())


OPERATIONS: Mapping[str, type[Operation[Any]]] = {
    each.tag(): each for each in Operation.__subclasses__()
}
