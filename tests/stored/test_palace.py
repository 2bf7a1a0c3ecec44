"""What 0.2.0 journaled of the palace still opens, and its digests still name the same lines."""

from agentctl.learn.palace.drawers import digest
from agentctl.learn.palace.notebook import Notebook
from tests.stored.samples import JOURNALS
from tests.support.learning import learner_of

JOURNAL = ".local/state/agentctl/journal/palace-notes.jsonl"


def test_a_line_is_still_known_by_its_text(box):
    box.write(JOURNAL, (JOURNALS / "palace-notes.jsonl").read_bytes())

    held = Notebook(learner := learner_of(box), "self").held

    line = held[
        digest("GAP:2026-12-31|correction in 1 session|No, never edit an applied migration.")
    ]
    assert (line.phase, len(line.sessions), learner.problems.warnings) == ("done", 1, [])
    assert sorted(it.what for it in held.values()) == ["line"] * 5 + ["skill"]
