"""Eve's approvals are code in each tool."""

from agentctl.runtimes.rules import NoRules


class EveRules(NoRules):
    WHY = "it has no setting for permissions: each of its tools has its own `approval`"
