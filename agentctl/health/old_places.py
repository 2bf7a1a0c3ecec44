"""What `status` and `doctor` say of the places that agents have left."""

import os
from collections.abc import Mapping

from agentctl.core.problems import Problem
from agentctl.fleet.access import identify
from agentctl.store.ledger.leftovers import reminders
from agentctl.store.ledger.roster import Roster


def not_cleaned(agent: str | None, labels: Mapping[str, str]) -> list[Problem]:
    """Only those of agents that the caller may read."""
    caller = identify(os.geteuid(), roster := Roster())
    return [it for it in reminders(roster, agent or "all", labels) if caller.may_read(it.agent)]
