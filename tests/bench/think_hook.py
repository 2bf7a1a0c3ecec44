"""How long a session waits for the hooks of thinking: `python -m tests.bench.think_hook`."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentctl.learn import hook as turn_hook
from agentctl.store.environment import env_path, render_env
from agentctl.think import hook, signs
from agentctl.think.run import mark
from tests.bench.timing import print_header, print_ratio, use_two_cores
from tests.support.learning import ScriptedModel, settle
from tests.support.sandbox import Sandbox
from tests.support.thinking import QUESTION, script_run
from tests.support.transcripts import SESSION, user, write_claude

RUNS = 30
TARGET = 1.2
# Injecting happens once for each run, and loads the guard and the redaction.
INJECTING_TARGET = 10
PROMPT = "Rename the helper, and update each caller and its test. " * 10


def main(box):
    settings = {"DREAM_AUTO_ENABLED": "true", "AGENTCTL_REVIEW_EVERY": "1000000"}
    box.as_if_applied().write(env_path(box.home), render_env(settings))
    write_claude(box, user(PROMPT))
    script_run(ScriptedModel(box))
    run = box.run("think", "start", "self", QUESTION, "--wait").json()["id"]

    def seconds(script, *words, prompt=PROMPT, speaks=False):
        """Until both pipes have closed, which is what a runtime waits for."""
        mark(box.home, signs.UNREAD, run, "\n" + " ".join(signs.keywords(QUESTION)))
        payload = json.dumps({"session_id": SESSION, "prompt": prompt}).encode()
        command = [sys.executable, "-I", script.__file__, "claude", *words]
        started = time.perf_counter()
        done = subprocess.run(command, input=payload, env=box.env, capture_output=True, check=True)
        taken = time.perf_counter() - started
        assert bool(done.stdout) == speaks
        settle(box)
        return taken

    cases = {
        "a prompt, with nothing to say": lambda: seconds(hook, "prompt", "prompt"),
        "the end of a turn": lambda: seconds(hook, "turn_end"),
        "injecting": lambda: seconds(hook, "prompt", "prompt", prompt=QUESTION, speaks=True),
    }
    rounds = [[seconds(turn_hook), *(case() for case in cases.values())] for _ in range(RUNS)]
    peer, *times = (statistics.median(each) for each in zip(*rounds, strict=True))
    print_header("hook", "time", "peer", "its time", "ratio", "target", "result")
    for name, ours in zip(cases, times, strict=True):
        target = INJECTING_TARGET if name == "injecting" else TARGET
        print_ratio(name, ours, "the review's hook", peer, target)


if __name__ == "__main__":
    use_two_cores()
    with tempfile.TemporaryDirectory() as folder:
        main(Sandbox(Path(folder)))
