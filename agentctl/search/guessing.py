"""A pattern may be a guess at a secret, and the scan of raw bytes knows if the guess is right.

So whatever an answer says only of what passed that scan must be decided again without the secrets.
The one exception is the owner's own question, since the owner may use `--no-redact` anyway.
"""

import re

from agentctl.core.problems import Problems
from agentctl.core.redaction import find_secrets
from agentctl.search.pattern import Pattern

HIDDEN_MATCHES = "hidden_matches"
SECRETS_NOT_SEARCHED = "secrets_not_searched"

_LONG_WORD = r'[^\s"\\\0]{8,}'
_BREAK = r'\\+[nrt]|(?<!\\)"'
# What might follow a provider's prefix.
_BODIES = ("1aB3xY9q" * 8, "A1B2C3D4" * 2)
_MOST_PREFIXES = 20


def without_secrets(record: bytes) -> bytes:
    """A record that cannot be decoded, with NULs for all that may be a secret.

    Damage may have cut off what a rule knows a secret by, so a long word goes too if it has a digit
    or ends at the cut.
    """
    text, kept = record.decode("latin-1"), bytearray(record)
    as_lines = re.sub(_BREAK, lambda found: "\n" * len(found[0]), text)
    spans = [(it.start, it.end) for each in (text, as_lines) for it in find_secrets(each)]
    spans += (
        word.span()
        for word in re.finditer(_LONG_WORD, as_lines)
        if re.search(r"\d|\{\Z", word[0]) or text[word.end() : word.end() + 1] in "\r\n\0"
    )
    for start, end in spans:
        kept[start:end] = bytes(end - start)
    return bytes(kept)


def tell_of_hidden(problems: Problems) -> None:
    problems.warn(
        HIDDEN_MATCHES,
        "matches were hidden, as they lie in secrets; --no-redact shows them, and "
        "`agentctl sessions self secrets` lists the secrets in sessions by kind",
    )


def note_a_secrets_prefix(pattern: Pattern, problems: Problems) -> None:
    """For those who are not told of hidden matches. It depends on the pattern alone."""
    if not problems.is_for_owner and any(
        secret.start < len(literal.text)
        for literal in pattern.literals[:_MOST_PREFIXES]
        for body in _BODIES
        for secret in find_secrets(literal.text + body)
    ):
        problems.warn(
            SECRETS_NOT_SEARCHED,
            "a search never matches inside a secret; "
            f"`agentctl sessions {problems.agent} secrets` lists those in sessions by kind",
        )
