"""Which transcripts hold which events, in a few bytes each, so that millions of them stay small."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from agentctl.search.history import EventKey

# One bucket at a time is unpacked into Python's objects.
BUCKETS = 64


class Sightings:
    """An event is known by the hash of its key, which forked processes agree on."""

    def __init__(self) -> None:
        self._digests = [array("q") for _ in range(BUCKETS)]
        self._places = [array("i") for _ in range(BUCKETS)]

    def add(self, key: EventKey, place: int | None = None) -> None:
        """Give a place, which is a transcript's number, for every event or for none."""
        digest = hash(key)
        self._digests[digest % BUCKETS].append(digest)
        if place is not None:
            self._places[digest % BUCKETS].append(place)

    @staticmethod
    def count(parts: Sequence["Sightings"]) -> int:
        buckets = zip(*(part._digests for part in parts), strict=True)
        return sum(len(set().union(*bucket)) for bucket in buckets)

    @staticmethod
    def among(
        parts: Sequence["Sightings"], keys: Iterable[EventKey]
    ) -> Iterator[tuple[EventKey, int]]:
        """Each place at which one of `keys` was seen."""
        if any(any(part._digests) for part in parts):
            wanted = {hash(key): key for key in keys}
            for bucket in range(BUCKETS):
                for digest, place in Sightings.in_bucket(parts, bucket):
                    if digest in wanted:
                        yield wanted[digest], place

    @staticmethod
    def in_bucket(parts: Sequence["Sightings"], bucket: int) -> Iterator[tuple[int, int]]:
        """Each hash, with its place."""
        for part in parts:
            yield from zip(part._digests[bucket], part._places[bucket], strict=True)
