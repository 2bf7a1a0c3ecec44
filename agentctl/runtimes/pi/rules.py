"""pi has no setting for permissions."""

from agentctl.runtimes.rules import NoRules


class PiRules(NoRules):
    WHY = "it has no permissions, and makes every call"
