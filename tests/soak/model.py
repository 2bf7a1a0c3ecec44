"""The soak's scripted model. It learns each topic that a person names, and keeps every prompt."""

import json
import os
import re
import sys

BODY = """## When to Use
Before work on {0}.

## Workflow
1. Read the notes on {0}.
2. Make the change.
3. Check it.

## Rules
- Check {0} twice.

## Examples
`make {0}-{1}`
"""

prompt = sys.stdin.read()
with open(f"/opt/prompts/{os.getuid()}", "a") as log:
    log.write(prompt)
if os.environ.get("SOAK_FAULT") == "dead model":
    with open(f"/opt/faults/{os.getuid()}", "a") as log:
        log.write("dead model\n")
    sys.exit("overloaded")
if os.environ["AGENTCTL_TASK"] == "review":
    found = set(re.findall(r"(always check (\w+) twice, as a (skill|memory))", prompt))
    ideas = [{"kind": k, "title": t, "idea": f"Topic: {t}.", "anchor": a} for a, t, k in found]
    print(json.dumps({"candidates": ideas}))
elif topic := re.search(r"Topic: (\w+)", prompt):
    name = topic[1]
    # Each agent's differs, since one that has the same text already gets no copy of the library's.
    skill = BODY.format(name, os.path.basename(os.environ["HOME"]))
    body = skill if f"{name} twice, as a skill" in prompt else f"Check {name} twice."
    about = f"Checks {name}. Use when it changes."
    print(json.dumps({"action": "create", "name": name, "description": about, "body": body}))
else:
    print(json.dumps({"action": "covered", "reason": "a review has it"}))
