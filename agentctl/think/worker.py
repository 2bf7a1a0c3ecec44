"""The process that thinks, which outlives whatever started it."""

import os
import subprocess
import sys
from pathlib import Path
from threading import Thread

from msgspec.structs import replace

from agentctl.core.home import Home
from agentctl.learn.learner import Learner
from agentctl.think.run import Run


def hand_over(run: Run) -> None:
    home = run.learner.home
    arguments = [str(run.folder), str(run.lock), str(home.runtime_home or "")]
    worker = subprocess.Popen(
        [sys.executable, "-I", "-m", __name__, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[run.lock],
        env={**home.env, "HOME": str(home.path)},
        cwd=home.path,
        start_new_session=True,
    )
    # A caller that lives long, as the MCP server does, would collect zombies.
    Thread(target=worker.wait, daemon=True).start()


def _work(folder: str, lock: str, runtime_home: str) -> None:
    os.nice(10)
    # Each call has its time-out, and there are only so many.
    learner = Learner(Home.of_caller(), seconds=float("inf"))
    run = Run(learner, Path(folder), int(lock))
    moved = Path(runtime_home) if runtime_home else None
    learner.home = replace(learner.home, runtime=run.meta.runtime, runtime_home=moved)
    learner.by_hook = run.meta.by_hook or run.meta.trigger not in ("command", "mcp")
    with run.recording():
        # In here, so that a broken installation is recorded too.
        from agentctl.think.engine import passes_gate, think

        if passes_gate(run):
            think(run)


if __name__ == "__main__":
    _work(*sys.argv[1:])
