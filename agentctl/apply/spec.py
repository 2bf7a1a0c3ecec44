"""An agent's entry, resolved for its home. The spec is what crosses to the agent's user.

The table of operations imports this for every write, so what only resolving needs is imported late.
"""

import os
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.home import Home
from agentctl.fleet.local import home_of
from agentctl.runtimes import RUNTIMES, awaits_apply, name_a_runtime, runtimes_of, used_runtimes_of
from agentctl.runtimes.table import ReadOnlyRuntime, Runtime
from agentctl.store.ledger.roster import Member
from agentctl.store.library.copies import Copy

if TYPE_CHECKING:
    from agentctl.store.ledger.entries import AgentEntry


class JobSpec(Struct, frozen=True, kw_only=True):
    name: str
    schedule: str
    prompt: str
    model: str | None = None
    timeout: int | None = None


class Wanted(Struct, frozen=True):
    """The library's word on a home. A copy that it covers and does not hold is taken out."""

    copies: tuple[Copy, ...] = ()
    # Entries that the control host cannot read.
    unknown: tuple[str, ...] = ()
    # If there are any, it is about these entries alone.
    only: tuple[str, ...] = ()

    def covers(self, name: str) -> bool:
        return name not in self.unknown and (not self.only or name in self.only)


class Spec(Struct, frozen=True, kw_only=True):
    member: Member
    # Empty takes out all that apply put in.
    runtimes: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    jobs: list[JobSpec] = field(default_factory=list)
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    dry_run: bool = False
    # None is no word on the library, which leaves its copies alone.
    library: Wanted | None = None
    # All but the copies stays as the last apply left it.
    is_library_only: bool = False
    # By runtime, why one that is in use is not among `runtimes`.
    left_alone: dict[str, str] = field(default_factory=dict)

    @property
    def writable_runtimes(self) -> list[str]:
        return [name for name in self.runtimes if not RUNTIMES[name].is_read_only]


def own_view(home: Home) -> Home:
    """For a ledger's agent, the entry alone says where its folders are, as when root applies it."""
    return replace(home, env={"PATH": home.env.get("PATH", os.defpath)})


def fingerprint_of(entry: "AgentEntry") -> str:
    """The same for an entry and for the copy that `apply` gives its host."""
    from hashlib import blake2s

    from agentctl.apply.variables import backfilled

    fields = msgspec.json.encode(backfilled(entry).given(), order="sorted")
    return blake2s(fields, digest_size=6).hexdigest()


def _check_fits(name: str, entry: "AgentEntry", runtime: Runtime) -> None:
    if runtime.serves_many and not (entry.workspace or entry.runtime_home):
        raise BadInput(
            f"{runtime.name} is set up in the agent's project, and the entry names no `workspace`",
            hint=f"run `agentctl agents set {name} workspace FOLDER`",
            code="no_workspace",
        )
    if runtime.can_be_started:
        return
    for key in ("crons", "model", "runtime_command", "mcp"):
        if getattr(entry, key):
            raise BadInput(
                f"cannot apply `{key}`: agentctl does not start {runtime.name}, whose schedules, "
                "model and connections are in its project's code",
                hint=f"run `agentctl agents unset {name} {key}`",
                code="not_for_this_runtime",
            )


def spec_of(
    name: str, entry: "AgentEntry", base: Home, dry_run: bool, as_applied: bool = False
) -> Spec:
    """`as_applied` leaves out a runtime that only an upgrade would bring in."""
    from agentctl.apply.joining import obstacle_to_joining
    from agentctl.apply.variables import variables_of
    from agentctl.store.applied import read_record

    member = Member.of(name, entry)
    name_one = name_a_runtime(name)
    home = home_of(member, base)
    # Looking for them opens the home, which is for its own user to do.
    runtimes = runtimes_of(home) if entry.runtime or name == "self" else []
    if not runtimes:
        raise AgentctlError(
            f"found no runtime for {home.path}", hint=name_one, code="unknown_runtime"
        )
    writable = [runtime for runtime in runtimes if not runtime.is_read_only]
    # Only an entry can say where such a runtime's project is.
    writable = [runtime for runtime in writable if entry.runtime or not runtime.serves_many]
    for runtime in writable:
        _check_fits(name, entry, runtime)
    if not writable and (entry.crons or entry.model):
        raise BadInput(
            ReadOnlyRuntime(runtimes[0].name).message,
            hint="take `crons` and `model` out of its entry, with `agentctl agents unset`",
            code=ReadOnlyRuntime.code,
        )
    hooked = [each.runtime for each in read_record(home.path)] if len(writable) > 1 else []
    left_alone = {}
    for runtime in writable if len(writable) > 1 else ():
        if runtime.was_read_only and runtime.name not in hooked:
            if why := obstacle_to_joining(runtime, entry, home):
                left_alone[runtime.name] = why
            elif as_applied and awaits_apply(runtime, home):
                left_alone[runtime.name] = "the last `apply` did not set it up"
    writable = [runtime for runtime in writable if runtime.name not in left_alone]
    if len(writable) > 1 and (
        entry.crons or entry.model or entry.runtime_home or entry.runtime_command
    ):
        raise BadInput(
            f"{home.path} has {' and '.join(runtime.name for runtime in writable)}, and `crons`, "
            "`model`, `runtime_home` and `runtime_command` are for one runtime",
            hint=name_one,
        )
    if len(writable) > 1:
        # One that has its hook keeps it, though its transcripts have since expired.
        used = used_runtimes_of(home)
        writable = [it for it in writable if it in used or it.name in hooked] or writable
    return Spec(
        member=member,
        runtimes=[each.name for each in runtimes if each.is_read_only or each in writable],
        variables=variables_of(entry, writable, home),
        jobs=[JobSpec(**job.given()) for job in entry.crons],
        allow=entry.permissions.allow if entry.permissions else (),
        deny=entry.permissions.deny if entry.permissions else (),
        dry_run=dry_run,
        left_alone={it: why for it, why in left_alone.items() if RUNTIMES[it].has_history(home)},
    )
