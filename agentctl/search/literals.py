"""Text that a match must contain. Importing `regex` is a tenth of start-up, so this does not."""

from typing import NamedTuple

# Stands in for a secret while a pattern is matched; see masking.py.
PLACEHOLDER = "\ufffc"


class Literal(NamedTuple):
    text: str
    caseless: bool = False


def stands_in_file(char: str) -> bool:
    """Line ends are normalised, and the rest may be made by decoding or masking."""
    return char >= " " and not "\ud800" <= char <= "\udfff" and char not in ("\ufffd", PLACEHOLDER)


def case_variants(char: str) -> set[str]:
    """Each character that `char` matches when case is ignored."""
    from agentctl.core.regex_tree import core

    # The Turkish pairs are not transitive (İ matches i, i matches I, İ does not match I).
    if char in "iIİı":
        return set("iIİı")
    return set(map(chr, core._regex.get_all_cases(core.IGNORECASE | core.UNICODE, ord(char))))
