"""What every operation is: a request, the type of its result, and a rule on who may run it."""

import os
import pwd
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import asdict

from agentctl.core.errors import Denied
from agentctl.core.home import Home
from agentctl.fleet.local import home_of
from agentctl.learn.learner import RUN_SECONDS, Learner, own_home, with_settings
from agentctl.store.ledger.roster import Member
from agentctl.store.ledger.settings import MAX_TUNE_MINUTES

Result = TypeVar("Result")

# The fields that the audit log may hold. Any other could be a lesson, a transcript or a secret.
_LOGGED = frozenset(
    {"id", "name", "runtime", "scope", "project", "pinned", "to", "reason", "sender"}
    | {"session", "session_id", "run_id", "erase", "since", "until", "rebuild", "keeps_own"}
)


class Watcher(NamedTuple):
    """Whoever shows an operation's progress."""

    on_model_call: Callable[[], object] = lambda: None
    # What is being done, how much is done, and how much there is. A worker does not report it.
    on_progress: Callable[[str, int, int], None] | None = None


NOBODY = Watcher()


class Target(NamedTuple):
    """The agent that an operation is for, seen from a process of its own user."""

    # None is `self`, whatever entry the caller may have.
    member: Member | None
    watcher: Watcher
    is_curating: bool = False

    def learner(self, dry_run: bool = False) -> Learner:
        member = self.member
        home = with_settings(home_of(member, Home.of_caller())) if member else own_home()
        learner = Learner(home, dry_run=dry_run)
        learner.on_call = self.watcher.on_model_call
        learner.problems.is_curating = self.is_curating
        return learner


def owner_or_root(member: Member | None) -> None:
    if member and os.geteuid() and not _is_caller(member.login):
        raise Denied(f"only root or {member.name!r} itself may do this", hint="run it with sudo")


def owner_or_root_by_name(member: Member | None) -> None:
    """Under sudo, `self` may still be the home of whoever typed it."""
    owner_or_root(member)
    home = Home.of_caller().path
    if not member and os.geteuid() == 0 and os.path.isdir(home) and home.stat().st_uid != 0:
        raise Denied(
            f"root does not write in {home}, which is another user's",
            hint="run it without sudo, or name the agent",
        )


def _is_caller(login: str) -> bool:
    try:
        return pwd.getpwnam(login).pw_uid == os.geteuid()
    except KeyError:
        return False


class Operation(
    Struct, Generic[Result], frozen=True, forbid_unknown_fields=True, tag_field="operation"
):
    """Its fields are the request, and its tag is its name."""

    # Raises Denied unless the caller may run it for that agent.
    who: ClassVar[Callable[[Member | None], None]] = owner_or_root
    # A worker keeps to its own limits. This is for one that is stuck.
    seconds: ClassVar[float] = RUN_SECONDS + MAX_TUNE_MINUTES * 60 + 120
    # One that changes nothing is not in the audit log.
    is_read: ClassVar[bool] = False
    # Whether it is refused if the audit log cannot be written.
    needs_log: ClassVar[bool] = True
    # Whether another host must have been sent the agent's entry first.
    needs_entry: ClassVar[bool] = True
    # What to say if the worker fails after `prepare_as_root`.
    half_done: ClassVar[str | None] = None

    def prepare_as_root(self, member: Member) -> None:
        """What root itself does first, on the agent's host and outside its home."""

    def perform(self, target: Target) -> Result:
        """Each imports its own code here, so that none pays for the others' libraries."""
        raise NotImplementedError

    def run(self, member: Member | None, watcher: Watcher) -> Result:
        return self.perform(Target(member, watcher, self.tag().startswith("curate.")))

    def is_change(self) -> bool:
        return not (self.is_read or asdict(self).get("dry_run"))

    def for_the_log(self) -> dict[str, object]:
        fields = asdict(self).items()
        return {name: value for name, value in fields if name in _LOGGED and value is not None}

    @classmethod
    def tag(cls) -> str:
        return str(cls.__struct_config__.tag)

    @classmethod
    def result_type(cls) -> Any:
        [base] = vars(cls)["__orig_bases__"]
        return get_args(base)[0]
