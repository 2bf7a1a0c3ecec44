"""Time start-up and a claude-only grep beside an earlier commit's."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.build_home import RARE
from tests.bench.timing import (
    command_at,
    cpu_seconds,
    medians,
    print_header,
    print_ratio,
    seconds,
    use_two_cores,
)
from tests.bench.verbs import home_of

TARGET = 1.05


def main(options, scratch):
    programs = [command_at("HEAD", scratch / "new"), command_at(options.commit, scratch / "old")]
    empty = home_of(options, "empty", 0)
    claude = home_of(options, f"{options.gigabytes:g}gb", options.gigabytes)
    grep = ["sessions", "self", "grep"]
    print_header("command", "time", "peer", "its time", "ratio", "target", "")
    for name, arguments, env in [
        ("`--help`", ["--help"], empty),
        ("grep, empty home", [*grep, RARE[0]], empty),
        ("grep, rare literal", [*grep, RARE[0]], claude),
        ("grep, common literal", [*grep, "function"], claude),
    ]:
        commands = [[*program, *arguments] for program in programs]
        new, old = medians(commands, env, options.runs, cpu_seconds if options.cpu else seconds)
        print_ratio(name, new, options.commit, old, TARGET)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", type=Path, help="where the homes are built and kept")
    parser.add_argument("transcripts", type=Path, help="real Claude Code transcripts to build from")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--runs", type=int, default=41)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    use_two_cores()
    with TemporaryDirectory() as scratch:
        main(options, Path(scratch))
