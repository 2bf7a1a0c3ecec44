"""The terminal that output must fit."""

import shutil
from typing import NamedTuple

from agentctl.cli import streams

WIDTH_OFF_TERMINAL = 120
NARROWEST = 20


class Screen(NamedTuple):
    width: int
    colour: bool

    @classmethod
    def of_stdout(cls) -> "Screen":
        width = shutil.get_terminal_size((WIDTH_OFF_TERMINAL, 0)).columns
        return cls(max(width, NARROWEST), streams.has_colour(streams.STDOUT))

    def paint(self, text: str, style: str) -> str:
        return streams.paint(text, style, self.colour)
