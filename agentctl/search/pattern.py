"""A user's pattern: checked, compiled, and stopped if it runs away."""

import time
from typing import TYPE_CHECKING

from agentctl.core.errors import BadInput, TimedOut
from agentctl.search.literals import PLACEHOLDER, Literal, stands_in_file

if TYPE_CHECKING:
    import regex

MAX_PATTERN_CHARS = 10_000
# A pattern earns time by the text that it gets through, and may save up a little of it. A time-out
# on each text alone would not stop a pattern that is merely slow on all of them.
SAVED_SECONDS = 2.0
SECONDS_PER_CHAR = 1e-6
SECONDS_PER_TEXT = 1e-4

_SYNTAX = frozenset("\\.^$*+?{}[]|()")
_MARKER_START = "[redacted:"
_ESCAPED_MARKER = r"\\\[redacted:[a-z0-9_\\-]+\\\]"


class Pattern:
    def __init__(self, source: str, *, ignore_case: bool = False, fixed: bool = False) -> None:
        if len(source) > MAX_PATTERN_CHARS:
            raise _bad_pattern(source, f"it is longer than {MAX_PATTERN_CHARS:,} characters")
        self._saved = SAVED_SECONDS
        self._caseless: regex.Pattern[str] | None = None
        self._names_return = False
        is_text = _MARKER_START not in source if fixed else _SYNTAX.isdisjoint(source)
        is_plain = is_text and not ignore_case and all(map(stands_in_file, source))
        self._plain = source if is_plain else ""
        self.literals = [Literal(source)]
        if not self._plain:
            self._compile(source, ignore_case, fixed)
        self._required = [literal.text for literal in self.literals]

    def _compile(self, source: str, ignore_case: bool, fixed: bool) -> None:
        import regex

        from agentctl.core.regex_tree import MAX_UNROLLED_SIZE, parse, unrolled_size
        from agentctl.search.required import names, required

        expression = source
        if fixed:
            # Text copied from an answer finds its source, even when it shows a redaction.
            escaped = regex.escape(source)
            expression = regex.sub(_ESCAPED_MARKER, rf"(?:{PLACEHOLDER}|\g<0>)", escaped)
        flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
        try:
            tree = parse(expression, flags)
            if unrolled_size(tree) > MAX_UNROLLED_SIZE:
                raise _bad_pattern(source, f"it repeats more than {MAX_UNROLLED_SIZE:,} times")
            self._compiled = regex.compile(expression, flags)
            self._names_return = names(tree, "\r")
            self.literals = required(tree)
        except RecursionError:
            raise _bad_pattern(source, "its groups are nested too deeply") from None
        except (regex.error, ValueError, KeyError, OverflowError, RuntimeError) as error:
            raise _bad_pattern(source, str(error)) from None
        if any(literal.caseless for literal in self.literals):
            spelled = (f"(?{'i' * it.caseless}:{regex.escape(it.text)})" for it in self.literals)
            self._caseless = regex.compile("|".join(spelled))

    def may_match(self, text: str) -> bool:
        """If not, it does not match with its secrets masked either.

        Ask again of the masked text: a pattern that runs away only on texts that hold its literal
        would tell that a secret holds it.
        """
        if self._caseless:
            return self._caseless.search(text) is not None
        return not self._required or any(map(text.__contains__, self._required))

    def search(self, text: str, pos: int = 0, endpos: int | None = None) -> tuple[int, int] | None:
        """The span of the first match from `pos` on."""
        endpos = len(text) if endpos is None else endpos
        if self._plain:
            # Plain text cannot run away, and reading the clock costs more than finding it.
            start = text.find(self._plain, pos, endpos)
            return (start, start + len(self._plain)) if start >= 0 else None
        allowed = self._saved + SECONDS_PER_TEXT + (endpos - pos) * SECONDS_PER_CHAR
        started, timeout = time.thread_time(), allowed
        while True:
            try:
                match = self._compiled.search(text, pos, endpos, timeout=timeout)
                break
            except (TimeoutError, MemoryError) as error:
                # `regex` counts the time of the whole process, and other threads may have spent it.
                if isinstance(error, MemoryError) or time.thread_time() - started > allowed * 0.9:
                    raise _runaway() from None
                timeout *= 2
        self._saved = max(0.0, min(SAVED_SECONDS, allowed - (time.thread_time() - started)))
        # \K in a look-around can put a match's start after its end.
        return (min(match.span()), max(match.span())) if match else None

    def search_lines(self, text: str) -> tuple[int, int] | None:
        """The same, but CRLF counts as a newline, unless the pattern itself names a CR."""
        if self._names_return or "\r" not in text:
            return self.search(text)
        span = self.search(text.replace("\r\n", "\n"))
        return span and (_with_returns(text, span[0]), _with_returns(text, span[1]))


def _with_returns(text: str, offset: int) -> int:
    """An offset in the text without the CR of each CRLF, as an offset in the text itself."""
    start = 0
    while dropped := text.count("\r\n", start, offset + 1):
        start, offset = offset, offset + dropped
    return offset


def _runaway() -> TimedOut:
    return TimedOut(
        "stopped: the pattern backtracks too much",
        hint="remove nested repeats such as (a+)+, or give it some literal text",
        code="pattern_timeout",
    )


def _bad_pattern(source: str, cause: str) -> BadInput:
    shown = source if len(source) <= 80 else source[:80] + "…"
    return BadInput(
        f"cannot use the pattern '{shown}': {cause}",
        hint="put a backslash before any of ()[]{}*+?|^$. that is meant as plain text",
        code="bad_pattern",
    )
