"""Commands are split into words as `shlex` splits them."""

import random
import shlex
from contextlib import suppress

from agentctl.runtimes import shell

PIECES = [*"ab=é$#'\"\\ \t\r\n\f();|&", "ls ", "''", '""', "\\\n", "&&"]


def by_shlex(command):
    lexer = shlex.shlex(command, posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    with suppress(ValueError):
        yield from lexer


def test_any_mix_of_quotes_escapes_comments_and_operators():
    rng = random.Random(1)
    for _ in range(10_000):
        command = "".join(rng.choices(PIECES, k=rng.randrange(14)))
        assert list(shell._words(command)) == list(by_shlex(command)), command
