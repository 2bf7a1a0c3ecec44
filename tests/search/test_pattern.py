import hashlib
import threading
import time

import pytest

from agentctl.core.errors import TimedOut
from agentctl.search import pattern
from agentctl.search.pattern import Pattern


def test_work_in_other_threads_is_not_held_against_a_pattern(monkeypatch):
    monkeypatch.setattr(pattern, "SAVED_SECONDS", 60)
    source, text = r"(a|aa)+\d", "a" * 23
    started = time.thread_time()
    Pattern(source).search(text)
    monkeypatch.setattr(pattern, "SAVED_SECONDS", (time.thread_time() - started) * 4)
    stop = threading.Event()

    def keep_busy():
        # Hashing lets go of the interpreter, so each thread really runs.
        while not stop.is_set():
            hashlib.sha256(bytes(1 << 22))

    threads = [threading.Thread(target=keep_busy) for _ in range(12)]
    for thread in threads:
        thread.start()
    try:
        assert Pattern(source).search(text) is None
        with pytest.raises(TimedOut):
            monkeypatch.setattr(pattern, "SAVED_SECONDS", 0.02)
            Pattern(source).search(text * 3)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize(
    ("source", "matched"),
    [
        ("pear$", "pear"),
        (r"^pear\nplum$", "pear\r\nplum"),
        (r"\n+pear", "\r\n\r\n\r\npear"),
        ("^pear.*", "pear"),
        ("pear.$", None),
        (r"pear\r$", "pear\r"),
        (r"pear[\x0d]\n", "pear\r\n"),
    ],
)
def test_crlf_is_one_newline_unless_the_pattern_names_a_return(source, matched):
    text = "fig\r\n\r\n\r\npear\r\nplum\r\n"

    span = Pattern(source).search_lines(text)

    assert (span and text[slice(*span)]) == matched
