"""Tuning a poor skill, and drafting tasks, with a real model. Not run in CI: see docs/tuning.md."""

import argparse
import json
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

from tests.bench.lessons.model import LocalModel, add_model_options, model_command
from tests.support.sandbox import Sandbox

CASE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
NAME = "commit-message"
SKILL = f".claude/skills/{NAME}/SKILL.md"
# Forty tokens are well over `max_chars`, so a reply that is cut short has failed already.
REPLY_TOKENS = {"replay": 40, "reflect": 300, "draft": 400}
DRAFTS = 10
STEPS = ("tune", "tune-preferences", "draft")


def task_file():
    tasks = (
        {
            "task_id": word,
            "task": CASE["request"].format(change=change),
            "judge": {"kind": "rule", "checks": [*CASE["checks"], {"op": "contains", "arg": word}]},
        }
        for word, change in CASE["changes"].items()
    )
    return "\n".join(map(json.dumps, [{"schema": 1, "reviewed": True}, *tasks]))


def run(step, model, root, log):
    """In a new home, which holds only the person's skill. Gives the command's result."""
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    box = Sandbox(root)
    box.write(SKILL, CASE["skill"])
    env = {"AGENTCTL_MODEL_TIMEOUT": "3600", "DREAM_TUNE_MINUTES": "120"}
    if step != "tune":
        env["DREAM_PREFERENCES"] = CASE["preferences"]
    words = ["tune", "self", NAME, "--tasks", box.write(root / "tasks.jsonl", task_file())]
    if step == "draft":
        words = ["tasks", "self", "--draft", str(DRAFTS), "--for", NAME, "--export", "drafts.jsonl"]

    def answer(task, prompt):
        reply = model(task, [{"role": "user", "content": prompt}], REPLY_TOKENS[task])["text"]
        print(f"===== {task}\n{prompt}\n----- reply\n{reply}\n", file=log, flush=True)
        return reply

    with model_command(root, answer) as env["AGENTCTL_MODEL_COMMAND"]:
        return box.run("dream", *words, env=env, timeout=None)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.tuning", description=__doc__)
    add_model_options(parser)
    parser.add_argument("--only", action="append", choices=STEPS, help="may be repeated")
    options = parser.parse_args()
    work = options.work
    work.mkdir(parents=True, exist_ok=True)
    with closing(LocalModel(options.python, options.model, work, options.threads)) as model:
        for step in options.only or STEPS:
            model.made.clear()
            with (work / f"{step}.log").open("w") as log:
                done = run(step, model, work / step, log)
            seconds = sum(it["seconds"] for it in model.made)
            print(f"== {step}: exit {done.returncode}\n{done.stdout}{done.stderr}")
            print(f"{len(model.made)} calls not in the cache, in {seconds:.0f} s\n", flush=True)


if __name__ == "__main__":
    main()
