"""Time the verbs beside ripgrep on a large home: `uv run python -m tests.bench.verbs --help`."""

import argparse
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench import build_home
from tests.bench.build_home import RARE
from tests.bench.timing import (
    command_at,
    cpu_seconds,
    medians,
    peak_private_mb,
    print_header,
    print_ratio,
    use_two_cores,
)
from tests.support.releases import RELEASED_COMMIT
from tests.support.sandbox import COMMAND

GREP = [COMMAND, "sessions", "self", "grep"]
ASSISTANT_TEXT = (
    'select(.type == "assistant") | . as $r | .message.content[]'
    " | [(.text, .thinking, .input) | .. | strings | select(contains($word))] | select(length > 0)"
    " | {id: $r.uuid, timestamp: $r.timestamp, text: .[0][:500]}"
)
ONE_COMMAND = "import typer\ndef main(name: str = 'x'): print(name)\ntyper.run(main)"
EMPTY_HOME_VERBS = [
    "sessions self grep pear",
    "sessions self perms",
    "mem self",
    "skills self",
    "candidates",
    "ws changes self",
    "ws search self pear",
]


def home_of(options, name, gigabytes, files=None):
    """The environment of a home, built unless an earlier run left it."""
    home = options.folder / name
    if not home.exists():
        home.mkdir(parents=True)
        if gigabytes:
            build_home.build(home, build_home.load_seeds(options.transcripts), gigabytes, files)
            os.sync()
    return {"HOME": str(home), "PATH": os.environ["PATH"], "AGENTCTL_CONFIG_DIR": str(home / "etc")}


def ten_times(options):
    """The 2 GB home under ten names, by hard links. Each event is seen ten times, as in forks."""
    source, home = Path(home_of(options, "2gb", 2)["HOME"]), options.folder / "20gb"
    if not home.exists():
        shutil.copytree(source / ".claude/skills", home / ".claude/skills")
        for number, project in itertools.product(range(10), source.glob(".claude/projects/*")):
            copy = home / f".claude/projects/{project.name}-{number}"
            shutil.copytree(project, copy, copy_function=os.link)


def output_of(command, env):
    return subprocess.run(command, env=env, capture_output=True, check=True).stdout


def check_hits(env, arguments, expected):
    if (found := len(json.loads(output_of([*GREP, *arguments], env))["items"])) != expected:
        raise SystemExit(f"{arguments} found {found} hits, not {expected}")


def common_word(options):
    return build_home.common_word(build_home.load_seeds(options.transcripts), 2, 7000)


def speed(options):
    env = home_of(options, "2gb", 2)
    projects = f"{env['HOME']}/.claude/projects"
    rare, three = RARE[0], "|".join(RARE)
    common = common_word(options)
    all_common = [common, "--role", "assistant", "--limit", "0"]
    jq = shlex.join(["jq", "-c", "--arg", "word", common, ASSISTANT_TEXT])
    piped = f"rg -I {common} {shlex.quote(projects)} | {jq}"
    hits = output_of(["sh", "-c", piped], env).count(b"\n")
    print(f"The common literal is {common!r}, with {hits:,} hits.\n")
    check_hits(env, [three], build_home.RARE_HITS * len(RARE))
    check_hits(env, all_common, hits)

    def rg(*arguments):
        return "`rg -c`", ["rg", "-c", *arguments, projects]

    rows = [
        ("rare literal", [*GREP, rare], *rg(rare), 1.75),
        ("rare literal, `-i`", [*GREP, "-i", rare], *rg("-i", rare), 1.75),
        ("three words", [*GREP, three], *rg(three), 1.5),
        (
            "common literal, all hits",
            [*GREP, *all_common],
            "`rg` to `jq`",
            ["sh", "-c", piped],
            0.5,
        ),
        ("common literal, default limit", [*GREP, common], *rg(common), 1),
        ("rare literal, `--since 1d`", [*GREP, rare, "--since", "1d"], *rg(rare), 1),
        ("no literal, `--since 1d`", [*GREP, r"\d{9}", "--since", "1d"], *rg(r"\d{9}"), 1),
        (
            "`skills --usage`",
            [COMMAND, "skills", "self", "--usage"],
            "rare literal",
            [*GREP, rare],
            2,
        ),
    ]
    print_header("query", "time", "peer", "its time", "ratio", "target", "")
    for name, command, peer_name, peer_command, target in rows:
        ours, peer = medians([command, peer_command], env, options.runs)
        print_ratio(name, ours, peer_name, peer, target)

    commands = [[COMMAND, *verb.split()] for verb in EMPTY_HOME_VERBS]
    typer = [sys.executable, "-c", ONE_COMMAND]
    *times, peer = medians([*commands, typer], home_of(options, "empty", 0), options.runs)
    slowest, verb = max(zip(times, EMPTY_HOME_VERBS, strict=True))
    print_ratio(f"empty home, slowest verb (`{verb}`)", slowest, "one typer command", peer, 1.8)
    gaps(options)


def gaps(options):
    """The released commit must find the same gaps, as often and in as many sessions."""
    env = home_of(options, "2gb", 2)
    arguments = ["sessions", "self", "gaps", "--limit", "0", "--timeout", "600"]

    def found_by(*program):
        rows = json.loads(output_of([*program, *arguments], env))["items"]
        return sorted((row["kind"], row["count"], row["sessions"]) for row in rows)

    with TemporaryDirectory() as scratch:
        expected = found_by(*command_at(RELEASED_COMMIT, Path(scratch, "old")))
    if not expected or (found := found_by(COMMAND)) != expected:
        raise SystemExit(f"gaps found {expected and found}, and {RELEASED_COMMIT} {expected}")
    rg = ["rg", "-c", RARE[0], f"{env['HOME']}/.claude/projects"]
    ours, peer = medians([[COMMAND, *arguments], rg], env, min(options.runs, 7))
    print_ratio("`gaps`", ours, "`rg -c`", peer, 30)


def memory(options):
    queries = {
        "rare literal": [*GREP, RARE[0]],
        "all common hits": [*GREP, common_word(options), "--role", "assistant", "--limit", "0"],
        "`--count` of every event": [*GREP, ".", "--count"],
        "`skills --usage`": [COMMAND, "skills", "self", "--usage"],
    }
    queries = {name: [*command, "--timeout", "3600"] for name, command in queries.items()}
    ten_times(options)
    print_header("home", *queries, "CPU time of the rare literal")
    for name, gigabytes, files in [
        ("2gb", 2, None),
        ("20gb", 20, None),
        ("one-500mb-file", 0.5, 1),
    ]:
        env = home_of(options, name, gigabytes, files)
        peaks = [f"{peak_private_mb(command, env):.0f} MB" for command in queries.values()]
        (time,) = medians([queries["rare literal"]], env, 3, cpu_seconds)
        print(f"| {name} | {' | '.join(peaks)} | {time * 1000:,.0f} ms |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the homes are built and kept")
    parser.add_argument("transcripts", type=Path, help="real Claude Code transcripts to build from")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--memory", action="store_true", help="measure memory, in place of time")
    parser.add_argument("--gaps", action="store_true", help="time only `sessions gaps`")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    use_two_cores()
    (memory if options.memory else gaps if options.gaps else speed)(options)
