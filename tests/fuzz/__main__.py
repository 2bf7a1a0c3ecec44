"""Fuzzes one parser, in a scratch home: `python -m tests.fuzz TARGET [libFuzzer's options]`.

It goes on after a finding, and prints the first of each kind. Its input is kept in build/fuzz,
and giving that file as an option runs it again.
"""

import os
import random
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import atheris

# Instrumenting takes seconds, so it is kept to the code that parses.
PARSERS = ["agentctl.core", "agentctl.apply.syntax", "agentctl.store", "agentctl.fleet.wire"]
# Each target's own, where that is not the runtime of its name.
OWN = {
    "commands": ["runtimes.shell", "runtimes.scripts", "verbs.gaps.programs"],
    "prompts": ["runtimes.speakers", "runtimes.claude", "runtimes.codex", "runtimes.hermes"],
    "schedulers": ["runtimes.schedulers"],
    "audit": ["fleet.audit", "fleet.rotated"],
    "managed": ["runtimes.claude"],
}
OUTPUT = Path("build/fuzz").absolute()


def target_of(name, box):
    from agentctl.runtimes import RUNTIMES
    from tests.fuzz import homes, sayings, texts, transcripts

    of_text = texts.TARGETS | sayings.TARGETS
    if name in RUNTIMES or name in homes.TARGETS:
        run = (
            transcripts.target(name, box) if name in RUNTIMES else partial(homes.TARGETS[name], box)
        )
        seeds = [random.Random(seed).randbytes(64) for seed in range(50)]
        return lambda data: run(atheris.FuzzedDataProvider(data)), seeds
    if name not in of_text:
        sys.exit(f"name one of {', '.join([*RUNTIMES, *homes.TARGETS, *of_text])}")
    return of_text[name]


def main(name="", *options):
    from tests.support.sandbox import Sandbox

    (corpus := OUTPUT / name).mkdir(parents=True, exist_ok=True)
    box = Sandbox(Path(tempfile.mkdtemp(dir=OUTPUT)))
    os.environ.update(box.env)
    run, seeds = target_of(name, box)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    found = set()

    def one(data):
        try:
            run(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (type(error), place.filename, place.lineno)) not in found:
                found.add(kind)
                (kept := OUTPUT / f"{name}-finding-{len(found)}").write_bytes(data)
                print(f"FINDING {kept}: {data[:300]}\n{traceback.format_exc(-4)}", flush=True)

    inputs = [] if any(map(os.path.isfile, options)) else [str(corpus)]
    defaults = ["-max_total_time=20", "-timeout=10", "-len_control=0", "-max_len=400"]
    defaults += [f"-artifact_prefix={OUTPUT}/"]
    atheris.Setup([sys.argv[0], *defaults, *options, *inputs], one)
    atheris.Fuzz()


if __name__ == "__main__":
    chosen = "".join(sys.argv[1:2])
    own = [f"agentctl.{it}" for it in OWN.get(chosen, [f"runtimes.{chosen.removesuffix('-old')}"])]
    with atheris.instrument_imports(include=[*PARSERS, *own, "agentctl.runtimes.settings"]):
        main(*sys.argv[1:])
