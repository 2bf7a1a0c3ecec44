"""What the control host records of one entry: `library/<name>.json`."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.store.library.content import VERSION_PATTERN, short
from agentctl.store.library.copies import Kind, Promoted

SCHEMA = 1

Hash = Annotated[str, Meta(pattern=rf"\A{VERSION_PATTERN}\Z")]


class Origin(Struct, frozen=True, kw_only=True):
    type: Literal["folder", "git", "lesson"]
    # An absolute path, a URL with no credentials, or `AGENT/LESSON`.
    source: str
    ref: str | None = None
    path: str | None = None
    commit: str | None = None


class Version(Struct, frozen=True, kw_only=True):
    version: Hash
    kind: Kind
    origin: Origin
    at: str
    person: str
    project: str | None = None
    promoted: Promoted | None = None
    # When. It is never given out again, and its content may be erased.
    withdrawn: str | None = None


class Canary(Struct, frozen=True, kw_only=True):
    version: Hash
    # How many were asked for. The team may have had fewer.
    size: int
    agents: tuple[str, ...]


class Entry(Struct, frozen=True, kw_only=True):
    """A removed entry keeps its record, so that it can come back and a withdrawal still holds."""

    schema: int = SCHEMA
    name: str
    # None at all means every agent.
    labels: dict[str, str] = field(default_factory=dict)
    # Where `update` looks.
    origin: Origin
    # Oldest first.
    versions: Annotated[tuple[Version, ...], Meta(min_length=1)]
    # None during a first canary, and once it is removed.
    current: Hash | None = None
    canary: Canary | None = None
    # What was current before, oldest first. A rollback takes the last.
    earlier: tuple[Hash, ...] = ()

    def __post_init__(self) -> None:
        if not {*self.live, *self.earlier} <= {each.version for each in self.versions}:
            raise ValueError("it gives out a version that it does not list")

    @property
    def live(self) -> list[str]:
        """The versions that it gives out: the current one, then the canary's."""
        return [each for each in (self.current, self.canary and self.canary.version) if each]

    @property
    def is_removed(self) -> bool:
        return not self.live

    @property
    def latest(self) -> Version:
        """The canary's version, else the current one, else the last that was added."""
        return self.find(self.live[-1]) if self.live else self.versions[-1]

    @property
    def kind(self) -> Kind:
        return self.latest.kind

    def find(self, start: str) -> Version:
        """By its hash, or the start of that."""
        start = start.strip().lower()
        found = [each for each in self.versions if start and each.version.startswith(start)]
        if len(found) != 1:
            raise BadInput(
                f"{self.name!r} has {'more than one' if found else 'no'} version {start[:80]!r}",
                hint="its newest are "
                + ", ".join(short(each.version) for each in self.versions[:-6:-1]),
                code="unknown_version",
            )
        return found[0]

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= labels.items()

    def version_for(self, agent: str, labels: Mapping[str, str]) -> str | None:
        if not self.selects(labels):
            return None
        return self.canary.version if self.canary and agent in self.canary.agents else self.current

    def previous(self) -> str | None:
        """The version that a rollback would give."""
        barred = {self.current, *(each.version for each in self.versions if each.withdrawn)}
        return next((each for each in reversed(self.earlier) if each not in barred), None)

    def giving(self, version: str | None) -> "Entry":
        """With that version for all its agents, and no canary. None removes it."""
        left = (self.current,) if self.current else ()
        earlier = tuple(each for each in (*self.earlier, *left) if each != version)
        return replace(self, current=version, canary=None, earlier=earlier)

    def back_to(self, version: str | None) -> "Entry":
        """As `giving`, but the next rollback goes further back, and not to what this one left."""
        if version not in self.earlier:
            return self.giving(version)
        kept = self.earlier.index(version)
        return replace(self, current=version, canary=None, earlier=self.earlier[:kept])

    def withdrawing(self, versions: Collection[str], at: str) -> "Entry":
        """Their agents fall back on the last version that is still good, or on none."""
        marked = tuple(
            replace(each, withdrawn=each.withdrawn or at) if each.version in versions else each
            for each in self.versions
        )
        entry = replace(self, versions=marked)
        if self.current in versions:
            entry = entry.back_to(entry.previous())
        is_spared = self.canary and self.canary.version not in (*versions, entry.current)
        return replace(entry, canary=self.canary if is_spared else None)
