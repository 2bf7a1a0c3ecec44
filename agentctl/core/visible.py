"""Text that can neither command a terminal nor reorder what stands around it."""

import re

# Controls (C0, DEL, C1), line separators, whatever reorders text, and bytes that were not UTF-8.
_UNSAFE = r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def escape(text: str) -> str:
    """The text on one line, with each unsafe character spelled out, as in `\\x1b`."""
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)
