"""Telling, without a reader, that a small file holds nothing for a search.

Most files hold nothing, and setting up a reader costs about as much as scanning 100 KiB.
"""

import os
from mmap import MAP_PRIVATE, mmap

from agentctl.core.files import MIB, READ_FLAGS
from agentctl.runtimes.transcripts import COMPRESSED, Transcript
from agentctl.search import lines
from agentctl.search.line_reader import is_familiar
from agentctl.search.prefilter import Prefilter

# A file that does hold something is read again. So none is large, and after one, some go unskimmed.
MAX_BYTES = 2 * MIB
REST_FILES = 8


class Skimmer:
    def __init__(self) -> None:
        self._view = memoryview(mmap(-1, lines.WINDOW, MAP_PRIVATE))
        self._resting = 0

    def rules_out(self, transcript: Transcript, prefilter: Prefilter) -> bool:
        """If so, a reader would give no event and report no problem. It is asked in any doubt."""
        path, size = transcript.path, transcript.size
        is_plain = transcript.key is None and not path.endswith(COMPRESSED)
        if size > MAX_BYTES or not (is_plain and prefilter.finders):
            return False
        if self._resting:
            self._resting -= 1
            return False
        try:
            descriptor = os.open(path, READ_FLAGS)
            try:
                return self._holds_nothing(descriptor, size, prefilter)
            finally:
                os.close(descriptor)
        except OSError:
            return False

    def _holds_nothing(self, descriptor: int, size: int, prefilter: Prefilter) -> bool:
        view = self._view
        for start in range(0, size, len(view) - prefilter.longest):
            data = view[: os.preadv(descriptor, [view], start)]
            if not (start or is_familiar(data)):
                break
            if prefilter.may_match(data):
                self._resting = REST_FILES
                break
            if len(data) < len(view):
                return True
        return False
