"""Tuning a poor skill, and drafting tasks, with a real model. Not run in CI: see docs/tuning.md."""

import argparse
import json
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

from tests.bench.lessons.model import LocalModel, add_model_options, model_command
from tests.support.sandbox import Sandbox

CASES = {
    path.stem: tomllib.loads(path.read_text("utf-8"))
    for path in sorted(Path(__file__).with_name("poor_skills").glob("*.toml"))
}
# Forty tokens are well over `max_chars`, so a reply that is cut short has failed already.
REPLY_TOKENS = {"replay": 40, "reflect": 300, "draft": 400}
DRAFTS = 10
STEPS = ("tune", "draft")


def task_file(case):
    tasks = (
        {
            "task_id": word,
            "task": case["request"].format(topic=topic),
            "judge": {"kind": "rule", "checks": [*case["checks"], {"op": "contains", "arg": word}]},
        }
        for word, topic in case["topics"].items()
    )
    return "\n".join(map(json.dumps, [{"schema": 1, "reviewed": True}, *tasks]))


def run(name, step, model, root, log):
    """In a new home, which holds only the person's skill. Gives the command's result."""
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    box, case = Sandbox(root), CASES[name]
    box.write(f".claude/skills/{name}/SKILL.md", case["skill"])
    env = {"AGENTCTL_MODEL_TIMEOUT": "3600", "DREAM_TUNE_MINUTES": "120"}
    words = ["tune", "self", name, "--tasks", box.write(root / "tasks.jsonl", task_file(case))]
    if step == "draft":
        env["DREAM_PREFERENCES"] = case.get("preferences", "")
        words = ["tasks", "self", "--draft", str(DRAFTS), "--for", name, "--export", "drafts.jsonl"]

    def answer(task, prompt):
        reply = model(task, [{"role": "user", "content": prompt}], REPLY_TOKENS[task])["text"]
        print(f"===== {task}\n{prompt}\n----- reply\n{reply}\n", file=log, flush=True)
        return reply

    with model_command(root, answer) as env["AGENTCTL_MODEL_COMMAND"]:
        return box.run("dream", *words, env=env, timeout=None)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.tuning", description=__doc__)
    add_model_options(parser)
    parser.add_argument("--skill", required=True, choices=CASES)
    parser.add_argument("--only", action="append", choices=STEPS, help="may be repeated")
    options = parser.parse_args()
    work = options.work
    work.mkdir(parents=True, exist_ok=True)
    with closing(LocalModel(options.python, options.model, work, options.threads)) as model:
        for step in options.only or STEPS:
            model.made.clear()
            with (work / f"{options.skill}-{step}.log").open("w") as log:
                done = run(options.skill, step, model, work / step, log)
            seconds = sum(it["seconds"] for it in model.made)
            print(f"== {step}: exit {done.returncode}\n{done.stdout}{done.stderr}")
            print(f"{len(model.made)} calls not in the cache, in {seconds:.0f} s\n", flush=True)


if __name__ == "__main__":
    main()
