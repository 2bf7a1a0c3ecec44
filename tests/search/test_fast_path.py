"""The fast path returns just what decoding everything and running the pattern returns."""

import json
import os
import random
import sys
import time
from datetime import UTC, datetime

import pytest
import regex

from agentctl.search import lines, parallel
from agentctl.search.literals import case_variants
from agentctl.search.pattern import Pattern
from tests.support.transcripts import PROJECT, iso

WORDS = [
    *("pear", "Pear", "PEAR", "kiss", "\u212ai\u017fS", "İstanbul", "ıslak", "IRIS", "straße"),
    *("STRASSE", "Größe", "GRÖẞE", "привет", "ПРИВЕТ", "ΟΔΟΣ", "οδος", "ǅ", "ﬁn", "fin", "請求書"),
    *("🚀", "𐐀𐐨", '"q"', "C:\\new", "\\u0070", "\\n", "a/b", "</b>", "&", "\n", "\r\n", "\t", " "),
    *("\x1b[0m", "\x00", "\x7f", "\u2028", "\ufffd", "\ufffc", "42", "type", "text", '":"', "{"),
]
SHAPES = [
    *(
        "{a}",
        "{a}",
        "{a}{b}",
        "{a}|{b}",
        "{a}|{b}|{c}",
        "(?:{a}|{b}){c}",
        "{a}.*{b}",
        "(?s){a}.{b}",
    ),
    *("(?:{a})?{b}", "(?:{a})*{b}", "(?:{a})+", "(?:{a}){{0,2}}?{b}", "(?:{a}){{2}}", "{a}|"),
    *("(?={a})", "(?<={a}){b}", "{a}(?!{b})", "(?<!{a}){b}", "(?!{a})\\w{{4}}", "^{a}", "{a}$"),
    *("\\b{a}\\b", "(?i){a}", "(?i:{a}){b}", "{a}(?-i:{b})", "(?fi){a}", "(?V1i){a}", "(?ai){a}"),
    *("(?:{a}){{e<=1}}", "({a})\\1", "({a})?(?(1){b}|{c})", "(?>{a}){b}?", "(?r){a}{b}", "{a}|\\d"),
    *(
        "(?x) {a} # {b}",
        "{a}\\K{b}",
        "(?|{a}|{b})",
        "\\d+",
        "[^\\x00-\\x7f]{{3}}",
        "\\p{{Han}}",
        "",
    ),
    *(
        "[pk]{a}",
        "[^p]{a}",
        "\\x70ea\\u0072",
        "(?(DEFINE)(?<x>{a}))(?&x)|{b}",
        "{a}(*SKIP)(*F)|{b}",
    ),
]


def spell(rng, value, escape_rate):
    """JSON in any of its valid spellings."""
    if isinstance(value, dict):
        pairs = (f'"{key}":{spell(rng, item, escape_rate)}' for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(spell(rng, item, escape_rate) for item in value) + "]"
    spelled = ""
    for char in value:
        if rng.random() >= escape_rate:
            spelled += json.dumps(char, ensure_ascii=False)[1:-1]
        elif char == "/" and rng.random() < 0.5:
            spelled += "\\/"
        else:
            units = char.encode("utf-16-be").hex(" ", 2).split()
            spelled += "".join("\\u" + rng.choice([unit, unit.upper()]) for unit in units)
    return f'"{spelled}"'


def some_text(rng):
    return "".join(rng.choices(WORDS, k=rng.randint(1, 5)))


def some_block(rng):
    """A record's type, one block of it, and the texts in the block that a search should see."""
    one, two = some_text(rng), some_text(rng)
    nested = {"type": "tool_use", "id": "t", "name": "X", "input": {"a": one, "b": [{"c": two}]}}
    blocks = [{"type": "text", "text": one}, {"type": "text", "text": two}]
    return rng.choice(
        [
            ("user", {"type": "text", "text": one}, [one]),
            ("assistant", {"type": "thinking", "thinking": one, "signature": two}, [one]),
            ("assistant", nested, [one, two]),
            ("user", {"type": "tool_result", "content": one}, [one]),
            ("user", {"type": "tool_result", "content": blocks}, [one, two]),
            ("api-request-blob", {"type": "text", "text": one}, []),
        ]
    )


def write_home(box, rng):
    """Gives each event's id and texts, newest first. Files overlap in time, and copy each other."""
    events, written = [], []
    for number in range(8):
        ended = time.time() - 3600 * rng.randrange(100)
        # With a familiar opening, a file is skimmed first.
        records = ['{"parentUuid":null}\n'] * (number % 2)
        records += [line for moment, line in written if moment <= ended and rng.random() < 0.1]
        for index in range(25):
            kind, block, texts = some_block(rng)
            moment = ended - rng.randrange(20 * 3600)
            timestamp = iso(datetime.fromtimestamp(moment, UTC))
            record = {"type": kind, "uuid": f"{number}-{index}", "timestamp": timestamp}
            record |= {"message": {"content": [block]}, "toolUseResult": some_text(rng)}
            records.append(spell(rng, record, rng.choice([0, 0, 0.03, 1])) + "\n")
            written.append((moment, records[-1]))
            events.append((timestamp, f"{number}-{index}:0", texts))
        os.utime(box.write(f"{PROJECT}/s{number}.jsonl", "".join(records)), (ended, ended))
    return [event[1:] for event in sorted(events, reverse=True)]


def some_literal(rng):
    text = "".join(rng.choices(WORDS, k=rng.choice([1, 1, 1, 2])))
    text = text[rng.randrange(len(text)) :] if rng.random() < 0.2 else text
    return rng.choice([text, text, text.upper(), text.lower()])


@pytest.mark.parametrize("seed", range(8))
def test_the_fast_path_agrees_with_a_plain_search(box, monkeypatch, seed):
    rng = random.Random(seed)
    # Small windows put lines across their edges, and make some lines longer than one.
    monkeypatch.setattr(lines, "WINDOW", rng.choice([256, 1024, 4096]))
    monkeypatch.setattr(lines, "_spare_buffers", [])
    if seed % 4 == 0:
        monkeypatch.setattr(parallel, "BYTES_WORTH_A_FORK", 1)
    events = write_home(box, rng)
    with_hits = 0
    for shape in SHAPES * 3:
        fixed, ignore_case = rng.random() < 0.15, rng.random() < 0.4
        parts = {name: regex.escape(some_literal(rng)) for name in "abc"}
        pattern = some_literal(rng) if fixed else shape.format(**parts)
        if pattern.startswith("(?x)") and "\n" in parts["b"]:
            continue
        flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
        plain = regex.compile(regex.escape(pattern) if fixed else pattern, flags)
        line_end = "\r\n" if "\r" in pattern.partition(" # ")[0] else "\n"
        expected = [
            event_id
            for event_id, texts in events
            if any(plain.search(text.replace("\r\n", line_end)) for text in texts)
        ]
        limit = rng.choice([0, 0, 1, 7])

        answer = box.ask(
            "sessions.grep",
            pattern=pattern,
            fixed_strings=fixed,
            ignore_case=ignore_case,
            limit=limit,
            redact=False,
        )

        found = [hit["event_id"] for hit in answer["items"]]
        assert found == expected[: limit or None], (pattern, fixed, ignore_case)
        assert answer["truncated"] == (0 < limit < len(expected))
        assert answer["errors"] == answer["warnings"] == []
        with_hits += bool(expected)
    assert with_hits > len(SHAPES)


@pytest.mark.parametrize(
    ("pattern", "literals"),
    [
        (r"\bTimeoutError: \d+", ["TimeoutError: "]),
        ("apple|pear|plum", ["apple", "pear", "plum"]),
        ("(?<=ERROR )x?", ["ERROR "]),
        ("a(?:banana)?", ["a"]),
        (r"pear|\d", []),
    ],
)
def test_the_most_telling_required_text_is_scanned_for(pattern, literals):
    assert [literal.text for literal in Pattern(pattern).literals] == literals


def test_case_variants_cover_all_that_regex_folds_together():
    everything = map(chr, range(sys.maxunicode + 1))
    cased = "".join(regex.findall(r"[\p{Cased}\p{Changes_When_Casemapped}]", "".join(everything)))

    for char in cased:
        assert set(regex.findall(f"(?i){regex.escape(char)}", cased)) <= case_variants(char)
