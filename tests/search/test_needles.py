"""Each library that looks for needles finds the same lines as `in` does."""

import random

import pytest

from agentctl.core.problems import Problems
from agentctl.search import lines, needles
from agentctl.search.prefilter import Prefilter


@pytest.mark.parametrize("caseless", [False, True])
@pytest.mark.parametrize(
    ("count", "lengths"), [(1, [5]), (3, [2, 5]), (9, [2, 5]), (9, [5]), (90, [7])]
)
def test_every_line_with_a_needle_passes_and_no_other(
    tmp_path, monkeypatch, count, lengths, caseless
):
    rng = random.Random(count)
    # Needles then lie across the edges of stretches.
    monkeypatch.setattr(needles, "STRETCH", 16)

    def word(length):
        return "".join(rng.choices("abAB-é", k=length))

    def fold(text):
        return text.encode().lower() if caseless else text.encode()

    sought = [word(rng.choice(lengths)) for _ in range(count)]
    text = [word(rng.randrange(40)) + rng.choice([*sought, *[""] * count]) for _ in range(300)]
    path = tmp_path / "text"
    path.write_text("\n".join(text))
    file = lines.LineFile(str(path), Problems("self"))

    found = [line.decode().rstrip("\n") for _, line in file.lines(Prefilter(sought, caseless))]

    file.close()
    assert found == [line for line in text if any(fold(one) in fold(line) for one in sought)]


def test_escapes_that_start_alike_are_told_from_those_that_are_not_sought():
    rng, sought = random.Random(1), ["pear", "\\u006", "\\u007"]
    pieces, prefilter = [*sought, "\\u001b", "\\u00", "pea", "6", " "], Prefilter(sought)
    for _ in range(500):
        texts = ["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(3)]
        expected = [place for place, text in enumerate(texts) if any(it in text for it in sought)]

        assert prefilter.passing([text.encode() for text in texts]) == expected


@pytest.mark.parametrize("seed", range(4))
def test_line_numbers_hold_across_windows_and_look_ups(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "WINDOW", 256)
    monkeypatch.setattr(lines, "_spare_buffers", [])
    text = [
        f"{number} {'pear' * (rng.random() < 0.2)}{'x' * rng.choice([0, 9, 40, 40, 300])}\n"
        for number in range(1, 500)
    ]
    path = tmp_path / "text"
    path.write_text("".join(text))
    file = lines.LineFile(str(path), Problems("self"))
    numbered = []

    for hit in file.lines(Prefilter(["pear"])):
        nearby = file.lines(start=file.line_start_from(rng.randrange(file.size)))
        for offset, line in [hit, next(nearby, hit)][: rng.randrange(3)]:
            numbered.append((file.line_number(offset), int(line.split()[0])))

    file.close()
    assert len(numbered) > 50
    assert [given for given, _ in numbered] == [written for _, written in numbered]
