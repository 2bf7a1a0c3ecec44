"""Whether what a real model learns changes its answers. Not run in CI: see docs/evaluation.md."""

import argparse
import fcntl
import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import agentctl
from tests.bench.lessons import stories
from tests.bench.lessons.figures import table
from tests.bench.lessons.model import LocalModel, add_model_options, digest, remembered
from tests.bench.lessons.trial import ARMS, Trial


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.lessons", description=__doc__)
    add_model_options(parser)
    parser.add_argument("--half", choices=stories.HALVES, default="tuning")
    parser.add_argument("--only", action="append", metavar="STORY", help="may be repeated")
    parser.add_argument("--reveal", action="store_true", help="show and log held-out stories too")
    options = parser.parse_args()
    every = stories.load(options.half)
    if unknown := set(options.only or ()) - {story.id for story in every}:
        parser.error(f"the {options.half} half has no story {', '.join(sorted(unknown))}")
    return options, [story for story in every if story.id in (options.only or [story.id])]


def source_digest():
    folders = (Path(agentctl.__file__).parent, Path(__file__).parent)
    paths = sorted(
        path for it in folders for path in it.rglob("*") if path.suffix in (".py", ".md")
    )
    return digest([path.read_text("utf-8") for path in paths])


def try_story(story, model, work, is_shown):
    (work / "logs").mkdir(exist_ok=True)
    with open(work / f"logs/{story.id}.log" if is_shown else os.devnull, "w") as file:

        def log(title, text):
            print(f"===== {title}\n{text}\n", file=file, flush=True)

        return Trial(story, model, work / "box", log).run()


def summary(result):
    passed = (f"{arm} {sum(result['passed'][arm])}/{len(result['passed'][arm])}" for arm in ARMS)
    counts = (f"{key} {result[key]}" for key in ("kept", "wrong", "calls", "tokens"))
    return f"{result['id']}: {', '.join([*passed, *counts, *result['errors']])}"


def main():
    options, chosen = arguments()
    work, is_shown = options.work, options.half == "tuning" or options.reveal
    work.mkdir(parents=True, exist_ok=True)
    model, results = LocalModel(options.python, options.model, work, options.threads), []
    with closing(model), (work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"another run is using {work}")
        source = source_digest()
        for number, story in enumerate(chosen, 1):
            path = work / f"stories/{digest(model.id, source, repr(story), is_shown)}.json"
            results.append(remembered(path, partial(try_story, story, model, work, is_shown)))
            detail = summary(results[-1]) if is_shown else "done"
            print(f"{number}/{len(chosen)} {detail}", file=sys.stderr, flush=True)
            if source_digest() != source:
                path.unlink()
                sys.exit("the source changed during the run, so the figures would mix two versions")
    print(f"{options.half} half, {options.model.name}\n\n{table(results)}")
    if seconds := sum(it["seconds"] for it in model.made):
        tokens = sum(it["prompt_tokens"] + it["completion_tokens"] for it in model.made)
        print(f"\n{len(model.made)} calls not in the cache: {tokens:,} tokens in {seconds:.0f} s")


if __name__ == "__main__":
    main()
