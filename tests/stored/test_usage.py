"""The totals that 0.2.0 journaled still open, and it still knows each runtime's replies by them."""

from tests.stored.samples import JOURNALS
from tests.support.sandbox import FIXTURES
from tests.support.stores import fill_hermes, fill_opencode
from tests.support.tokens import by, pi_reply
from tests.support.transcripts import used, write_claude, write_pi

JOURNAL = ".local/state/agentctl/journal/usage-2026-12.jsonl"
OUTPUT = {"claude": 1, "pi": 2, "codex": 336, "copilot": 560, "hermes": 720, "opencode": 660}


def write_transcripts(box):
    """Those that the sample was made from."""
    for home in sorted((FIXTURES / "tokens").iterdir()):
        box.with_home(home)
    fill_hermes(box)
    fill_opencode(box)
    at = "2026-12-25T12:00:00.000Z"
    write_claude(box, used("msg_1", output=1, timestamp=at))
    write_pi(box, pi_reply(2) | {"id": "0000000a", "timestamp": at})


def test_each_reply_counts_once_with_or_without_its_transcript(box):
    box.write(JOURNAL, (JOURNALS / "usage-2026-12.jsonl").read_bytes())
    assert by(box, "runtime") == OUTPUT

    write_transcripts(box)

    assert by(box, "runtime") == OUTPUT
