"""Made-up secrets in the forms that transcripts hold, one a line of `secret_shapes.txt`.

`«a32»` stands for 32 characters of alphabet `a`. Values are drawn from a seed, so that the
repository holds nothing that looks like a key. A shape that the rules miss stays in the file.
"""

import json
import random
import re
from pathlib import Path
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

from agentctl.core.events import strings_in
from agentctl.core.redaction import redact, redact_json

DRAWS = 5
# So many characters of a value, in a row, count as a leak.
LEAK_CHARS = 6
ALPHABETS = {
    "a": ascii_letters + digits,
    "b": ascii_letters + digits + "+/",
    "d": digits,
    "h": digits + "abcdef",
    "l": ascii_lowercase + digits,
    "u": ascii_letters + digits + "-_",
    "U": ascii_uppercase + digits,
}
WORDS = ["walnut", "harbour", "glacier", "trumpet", "saffron", "lantern", "meadow", "pelican"]


def shapes():
    """Each shape with its group."""
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    groups = [part.splitlines() for part in text.split("## ")[1:]]
    return [(group, shape) for group, *lines in groups for shape in lines]


def drawn(code, chance):
    def some(alphabet, length):
        return "".join(chance.choices(ALPHABETS[alphabet], k=length))

    match code:
        case "g":
            return "-".join(some("h", length) for length in (8, 4, 4, 4, 12))
        case "p":
            return some("a", 7) + chance.choice("!#%*^-_") + some("a", 6)
        case "s":
            return chance.choice(WORDS)
        case "w":
            return chance.choice(WORDS).title() + some("d", 2) + chance.choice(["", "!"])
    return some(code[0], int(code[1:]))


def leaks(shape, draw):
    chance = random.Random(f"{draw} {shape}")
    for written, meant in (("\\n", "\n"), ("\\r", "\r"), ("\\t", "\t"), ("\\e", "\x1b")):
        shape = shape.replace(written, meant)
    parts = re.split("[«»]", shape)
    parts[1::2] = values = [drawn(code, chance) for code in parts[1::2]]
    text = "".join(parts)
    if text.startswith("json "):
        fields = json.loads(text.removeprefix("json "))
        shown = json.dumps(
            [redact_json(fields), [redact(it, key) for key, it in strings_in(fields)]]
        )
    else:
        shown = redact(f"output:\n{text}\ndone")
    return any(
        value[start : start + LEAK_CHARS] in shown
        for value in values
        for start in range(len(value) - LEAK_CHARS + 1)
    )


def missed(first_draw=0):
    """The shapes that leak in any draw."""
    draws = range(first_draw, first_draw + DRAWS)
    return [(group, shape) for group, shape in shapes() if any(leaks(shape, it) for it in draws)]
