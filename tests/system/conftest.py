import json
from types import SimpleNamespace

import pytest

from tests.support.transcripts import PROJECT, SESSION, line, user


@pytest.fixture
def fleet(machine):
    """Two plain agents and an admin, each with one prompt that names it, and a running agentd."""
    accounts = {
        "ada": machine.add_agent("ada", labels={"team": "billing"}, workspace="~/work"),
        "bob": machine.add_agent("bob"),
        "boss": machine.add_agent("boss", admin=True),
    }
    for name, account in accounts.items():
        machine.write(account, f"{PROJECT}/{SESSION}.jsonl", line(user(f"pear of {name}")))

    def audit(*options):
        return json.loads(machine.run("audit", *options).stdout)["items"]

    def grep(agent, user, *options):
        return machine.run("sessions", agent, "grep", "pear", *options, user=user)

    return SimpleNamespace(**accounts, daemon=machine.start_agentd(), audit=audit, grep=grep)
