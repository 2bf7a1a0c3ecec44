"""The states of a run of thinking. Apart from its store, since every query imports this."""

from typing import Literal

Status = Literal["running", "done", "declined", "interrupted", "failed"]
