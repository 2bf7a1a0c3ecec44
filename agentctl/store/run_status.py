"""The states of a run. Apart from their stores, since every query imports this."""

from typing import Literal

# Of thinking.
Status = Literal["running", "done", "declined", "interrupted", "failed"]
JobStatus = Literal["running", "ok", "failed", "timeout", "killed", "skipped"]
