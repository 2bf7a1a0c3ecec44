"""The item of `library.copies`."""

from typing import Annotated, Literal

from msgspec import Struct

from agentctl.verbs.rows import Row, doc

CopyState = Literal[
    "none", "installed", "source", "edited", "partial", "missing", "theirs", "no_place"
]


class Tally(Struct, kw_only=True):
    """The sessions that started while a home had one version of an entry, or none."""

    version: Annotated[str | None, doc("Null for those without it.")]
    sessions: Annotated[int, doc("Those in the entry's scope.")] = 0
    repeats: Annotated[int | None, doc("Of those, how many met a trouble. Null with none given.")]
    uses: Annotated[int | None, doc("Null for a memory, whose uses no transcript shows.")]


class Place(Struct):
    """An entry in one of a runtime's folders. A home with several accounts has several."""

    runtime: Annotated[str, doc("Whose folder it is.")]
    state: Annotated[CopyState, doc("As for the home.")]
    version: Annotated[str, doc("The one that was put there, or left out.")]
    path: Annotated[str, doc("The file that holds it, or that stands in its place.")]
    since: Annotated[str | None, doc("When that version went in.")]


class CopyRow(Row, kw_only=True):
    """What one home has of an entry of the library, and how its sessions went."""

    name: Annotated[str, doc("The entry.")]
    version: Annotated[str | None, doc("The one that is there, or that was put there.")]
    state: Annotated[
        CopyState, doc("`source`: its own lesson stands in. `theirs`: it has its own of that name.")
    ]
    path: Annotated[str | None, doc("The file that holds it, or that stands in its place.")]
    installed_at: Annotated[str | None, doc("When that version went in.")]
    places: Annotated[
        tuple[Place, ...], doc("Each one. The fields above are of the one of most concern.")
    ] = ()
    last_used: Annotated[str | None, doc("Its latest use in the period.")] = None
    tallies: Annotated[tuple[Tally, ...], doc("One for each version, and one for none.")] = ()
    left_out: Annotated[int, doc("Sessions of which it is not known what they ran with.")] = 0
