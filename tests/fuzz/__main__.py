"""Fuzzes one parser, in a scratch home: `python -m tests.fuzz TARGET [libFuzzer's options]`.

It goes on after a finding, and prints the first of each kind. Its input is kept in build/fuzz,
and giving that file as an option runs it again.
"""

import os
import random
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

# Instrumenting takes seconds, so it is kept to the code that parses.
PARSERS = ["agentctl.core", "agentctl.apply.syntax", "agentctl.store", "agentctl.fleet.wire"]
OUTPUT = Path("build/fuzz").absolute()


def target_of(name, box):
    from agentctl.runtimes import RUNTIMES
    from tests.fuzz import texts, transcripts

    if name in RUNTIMES:
        run = transcripts.target(name, box)
        seeds = [random.Random(seed).randbytes(64) for seed in range(50)]
        return lambda data: run(atheris.FuzzedDataProvider(data)), seeds
    if name not in texts.TARGETS:
        sys.exit(f"name one of {', '.join([*RUNTIMES, *texts.TARGETS])}")
    return texts.TARGETS[name]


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
    own = f"agentctl.runtimes.{''.join(sys.argv[1:2])}"
    with atheris.instrument_imports(include=[*PARSERS, own, "agentctl.runtimes.settings"]):
        main(*sys.argv[1:])
