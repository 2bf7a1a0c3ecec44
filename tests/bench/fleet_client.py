"""One of the clients that load agentd. It speaks the wire itself, to leave the cores to agentd."""

import json
import random
import socket
import sys
import time
from collections import Counter
from pathlib import Path


def ask(agent):
    parameters = {"schema": 1, "agents": [agent], "query": {"verb": "candidates"}}
    call = json.dumps({"method": "io.agentctl.Query", "parameters": parameters})
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect("/run/agentctl/agentd.sock")
        connection.sendall(call.encode() + b"\0")
        with connection.makefile("rb") as stream:
            return json.loads(stream.read().removesuffix(b"\0"))["parameters"]


def main(path, starts, ends):
    expected, counts = json.loads(Path(path).read_text()), Counter()
    time.sleep(max(0, float(starts) - time.time()))
    while time.time() < float(ends):
        agent = random.choice(list(expected))
        try:
            answer = ask(agent)
        except (OSError, ValueError):
            answer = {}
        if answer.get("errors") != []:
            counts["lost"] += 1
        else:
            counts["right" if answer["items"] == expected[agent] else "wrong"] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
