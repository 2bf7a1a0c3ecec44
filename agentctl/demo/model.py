"""The demo's model command. It gives the first reply whose cue is in the prompt."""

import json
import os
import sys
import tomllib
from pathlib import Path

if __name__ == "__main__":
    script = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))
    prompt = sys.stdin.buffer.read()
    for reply in script.get(os.environ["AGENTCTL_TASK"], []):
        if reply.pop("cue", "").encode() in prompt:
            sys.stdout.write(json.dumps(reply))
            break
    else:
        sys.exit("the demo's model is scripted, and has no reply for this")
