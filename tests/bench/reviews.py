"""What the turn hook and a review cost: `python -m tests.bench.reviews TRANSCRIPTS FOLDER`."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from agentctl.learn import hook
from agentctl.store.applied import Installed, record_path, render_record
from agentctl.store.places import state_dir
from tests.bench import build_home
from tests.bench.timing import seconds, use_two_cores

RUNS = 7
TURN = "from agentctl.learn.review.turns import turn_ended; turn_ended('claude', b'', False)"
NOTHING = """sh -c 'cat >"$HOME/prompt"; echo {\\"candidates\\":[]}'"""


def settings(home):
    return {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "AGENTCTL_CONFIG_DIR": str(home / "etc"),
        "AGENTCTL_MODEL_COMMAND": NOTHING,
        "AGENTCTL_REVIEW_EVERY": "1",
    }


def first_review(home):
    """The dearest one: nothing has been read yet. The model answers at once."""
    shutil.rmtree(state_dir(home), ignore_errors=True)
    state_dir(home).mkdir(parents=True)
    installed = Installed(runtime="claude", root=str(home / ".claude"))
    record_path(home).write_bytes(render_record([installed]))
    (home / "prompt").unlink(missing_ok=True)
    taken = seconds([sys.executable, "-c", TURN], settings(home))
    if not (home / "prompt").exists():
        raise SystemExit(f"no review ran in {home}")
    return taken


def until_pipes_close(command, env):
    started = time.perf_counter()
    subprocess.run(command, input=b"{}", env=env, capture_output=True, check=True)
    taken = time.perf_counter() - started
    # The hook's child must not slow the next command down.
    time.sleep(0.4)
    return taken


def report(name, ours, peer_name, peer, runs):
    rounds = [(ours(), peer()) for _ in range(runs + 1)][1:]
    mine, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"| {name} | {mine * 1000:,.0f} ms | {peer_name} | {theirs * 1000:,.0f} ms "
        f"| {mine / theirs:.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", help="a folder of Claude Code transcripts to build from")
    parser.add_argument("folder", type=Path, help="where the homes are built, and kept")
    options = parser.parse_args()
    use_two_cores()
    small, large, single = homes = [options.folder.absolute() / n for n in ("20mb", "2gb", "one")]
    for home, size in zip(homes, [(0.02, None), (2, None), (0.5, 1)], strict=True):
        if not home.exists():
            build_home.build(home, build_home.load_seeds(options.transcripts), *size)
    os.sync()
    for name, home in (("2 GB in 5,000 files", large), ("one file of 500 MB", single)):
        report(
            f"a review of {name}",
            lambda home=home: first_review(home),
            "a review of 20 MB",
            lambda: first_review(small),
            RUNS,
        )
    slow = settings(large) | {"AGENTCTL_MODEL_COMMAND": "sleep 20"}
    report(
        "the hook, on 2 GB with a model that takes 20 s",
        lambda: until_pipes_close([sys.executable, "-I", hook.__file__, "claude"], slow),
        "`python -c pass`",
        lambda: until_pipes_close([sys.executable, "-c", "pass"], slow),
        RUNS * 3,
    )


if __name__ == "__main__":
    main()
