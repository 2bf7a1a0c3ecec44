"""How a runtime offers the tokens that its sessions used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Protocol, TypeVar

from msgspec import Meta, Struct

from agentctl.core.problems import Problems
from agentctl.runtimes.transcripts import Transcript

if TYPE_CHECKING:
    from agentctl.runtimes.database import Databases

T = TypeVar("T")

NOT_METERED = "not_metered"
# In the id of a share of a total that may grow, and be shared out anew. What comes before it stays.
PART = "\0"
MAX_COUNT = 10**13
# For a record's fields. One that is out of range is damage, and must not skew a total.
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class Charge(Struct, gc=False):
    """What one reply of a model used. No token is in two of the four counts."""

    # The same in every copy, in any transcript of the runtime, and in no other reply. Of those that
    # share one, the largest counts, and for the earliest session to hold it.
    id: str
    # As `time_of` gives it. If empty, the session's start.
    timestamp: str
    # Empty where no record says.
    model: str
    # Without those that were read from the cache, or written to it.
    input_tokens: int
    # With reasoning.
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # The part of `cache_write_tokens` that is kept for an hour, which costs more.
    hour_write_tokens: int = 0
    # Who served the model, where the runtime says.
    provider: str = ""
    # The runtime's own figure. Runtimes put 0 for a model that they do not know, so 0 is no figure.
    cost_usd: float | None = None
    # Whether it adds up many replies, so that its size says nothing of a prompt's length.
    is_sum: bool = False
    # Whether it was served in a fast mode, which has its own price.
    is_fast: bool = False


class LineSource(Protocol):
    """A transcript that has no `key`."""

    transcript: Transcript

    def decoded(
        self, markers: tuple[str, ...], decode: Callable[[bytes], Sequence[T]]
    ) -> Iterator[T]:
        """What `decode` makes of each record that holds one of the markers, in order.

        It may raise DecodeError: the line is then salvaged, or reported as damaged.
        """

    def mostly(
        self, marker: str, usual: Callable[[bytes], T], decode: Callable[[bytes], Sequence[T]]
    ) -> Iterator[list[T]]:
        """The same, faster and in batches: only a line that `usual` refuses goes to `decode`."""


class Meter(Protocol):
    """A runtime has the method that fits how it stores a session."""

    def in_lines(self, source: LineSource, problems: Problems) -> Iterable[Charge]:
        return ()

    def in_store(
        self, transcript: Transcript, databases: "Databases", problems: Problems
    ) -> Iterable[Charge]:
        """May raise Unreadable."""
        return ()


def leave_out(what: str, problems: Problems) -> Iterable[Charge]:
    problems.warn(NOT_METERED, f"{what} record no tokens, and are not counted")
    return ()
