"""Text as a pattern may see it: each secret is one opaque character.

A pattern never meets a secret, so neither a match nor a look-around can tell anything about one,
and it never meets a marker, so a search for "token" does not find `[redacted:token]`.
"""

from bisect import bisect_left

from agentctl.core.redaction import find_secrets
from agentctl.search.literals import PLACEHOLDER


class Masked:
    __slots__ = ("_markers", "_places", "text")

    def __init__(
        self, text: str, key: str = "", *, redact: bool = True, keep_lines: bool = False
    ) -> None:
        self.text = text
        self._places: list[int] = []
        self._markers: list[str] = []
        if not (redact and (secrets := find_secrets(text, key))):
            return
        pieces = []
        position = length = 0
        for secret in secrets:
            lines = 1 + (text.count("\n", secret.start, secret.end) if keep_lines else 0)
            pieces += [text[position : secret.start], "\n".join(PLACEHOLDER * lines)]
            length += secret.start - position
            self._places += range(length, length + 2 * lines, 2)
            self._markers += [secret.marker] * lines
            length += 2 * lines - 1
            position = secret.end
        self.text = "".join([*pieces, text[position:]])

    @property
    def has_secrets(self) -> bool:
        return bool(self._places)

    def snippet(
        self, start: int, end: int, width: int, low: int = 0, high: int | None = None
    ) -> tuple[str, int, int]:
        """At most `width` characters of `text[low:high]` around a match, and its span in them."""
        high = len(self.text) if high is None else high
        match = self._shown(start, min(end, high, start + width))[:width]
        room = width - len(match)
        before = self._shown(max(low, start - room), start)
        after = self._shown(min(end, high), min(high, end + room))
        left = min(len(before), max(room // 2, room - len(after)))
        return before[len(before) - left :] + match + after[: room - left], left, left + len(match)

    def _shown(self, start: int, end: int) -> str:
        if not self._places:
            return self.text[start:end]
        pieces = []
        for index in range(bisect_left(self._places, start), bisect_left(self._places, end)):
            pieces += [self.text[start : self._places[index]], self._markers[index]]
            start = self._places[index] + 1
        return "".join([*pieces, self.text[start:end]])
