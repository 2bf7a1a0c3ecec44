"""Each agent's host and labels. They are the ledger's, so an agent that is down has them too."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.store.ledger.roster import Member, Roster


class Places(NamedTuple):
    here: str
    members: Mapping[str, Member] = {}

    def host_of(self, agent: str) -> str:
        return (agent in self.members and self.members[agent].host) or self.here

    def labels_of(self, agent: str) -> Mapping[str, str]:
        return self.members[agent].labels if agent in self.members else {}


def places(is_sample: bool) -> Places:
    machine = os.uname().nodename
    # The answer already says what is wrong with a ledger that cannot be read.
    with suppress(AgentctlError):
        if not is_sample:
            roster = Roster()
            return Places(roster.here.name or machine, roster.members)
    return Places(machine)
