"""A file is ruled out unread only if a reader would have had nothing to say of it."""

import json
import os
import random

import pytest

from agentctl.runtimes.transcripts import Transcript
from agentctl.search import lines
from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from agentctl.search.skimming import Skimmer
from tests.search.test_fast_path import some_text, spell
from tests.support.transcripts import PROJECT, SESSION, result, spill_note, write_claude

OPENING = '{"parentUuid":null}\n'
PEAR = Prefilter.for_json(Pattern("pear").literals)


def rules_out(path, prefilter=PEAR, size=None):
    size = path.stat().st_size if size is None else size
    return Skimmer().rules_out(Transcript("claude", str(path), 0, size, "s"), prefilter)


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_match_is_seen_on_either_side_of_a_windows_edge(tmp_path, monkeypatch, seed):
    rng, path = random.Random(seed), tmp_path / "s.jsonl"
    monkeypatch.setattr(lines, "WINDOW", 256)
    for _ in range(300):
        sought = "pear" + some_text(rng) * rng.randrange(2)
        pattern = Pattern(sought, fixed=True, ignore_case=rng.random() < 0.3)
        prefilter = Prefilter.for_json(pattern.literals)
        # Colour codes are the escapes that real transcripts are full of.
        filler = json.dumps("".join(rng.choices("-\x1b", [30, 1], k=rng.randrange(150, 450))))
        path.write_text(OPENING + filler + spell(rng, sought, rng.choice([0, 0, 0.2])) + filler)

        assert not rules_out(path, prefilter), sought


def test_a_file_of_many_windows_with_no_match_is_ruled_out(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "WINDOW", 256)
    (path := tmp_path / "s.jsonl").write_text(OPENING + '"a pea \\u001b[0m"\n' * 100)

    assert rules_out(path)
    assert not rules_out(path, Prefilter())
    # It has shrunk since it was listed, or grown.
    assert rules_out(path, size=100_000)
    assert not rules_out(path, size=100)


@pytest.mark.parametrize("content", [b'{"other":"format"}\n', OPENING.encode("utf-16"), b""])
def test_what_a_reader_might_report_is_left_to_it(tmp_path, content):
    (path := tmp_path / "s.jsonl").write_bytes(content)
    assert not rules_out(path, size=50)


def test_what_is_no_file_is_left_to_a_reader(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path / "fifo", tmp_path / "gone", tmp_path):
        assert not rules_out(path, size=50)


@pytest.mark.parametrize("content", [b"", b"\r\n", b"\xef\xbb\xbf", b"\xef\xbb\xbf\r\n\r\n"])
def test_an_empty_transcript_is_in_no_unknown_format_however_it_was_saved(box, content):
    box.write(".claude/projects/p/s.jsonl", content)

    answer = box.ask("sessions.grep", pattern="pear")

    assert (answer["items"], answer["errors"], answer["warnings"]) == ([], [], [])


def test_what_only_a_side_file_holds_is_not_skimmed_past(box):
    side_file = box.write(f"{PROJECT}/{SESSION}/tool-results/x.txt", "a PEAR")
    write_claude(box, OPENING.encode(), result("t1", spill_note(side_file)))

    hits = box.items("sessions.grep", pattern="pear", ignore_case=True)

    assert [hit["text"] for hit in hits] == ["a PEAR"]
