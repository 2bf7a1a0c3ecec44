"""What an entry must say before anything is learned from some runtimes."""

from collections.abc import Iterator

from agentctl.core.problems import Problem
from agentctl.runtimes.table import Runtime
from agentctl.store.ledger.settings import Settings

NO_OWNER = "no_owner"
NO_MODEL_COMMAND = "no_model_command"


def unmet_needs(agent: str, runtime: Runtime, settings: Settings) -> Iterator[Problem]:
    if runtime.serves_many and not settings.owner:
        yield Problem(
            agent,
            NO_OWNER,
            f"nothing is learned from {runtime.name}: it may serve many people, and the entry "
            "names no `owner`",
            f"run `agentctl agents set {agent} owner AUTHENTICATOR:ID`, and apply",
        )
    if not (runtime.is_read_only or runtime.can_be_started or settings.model_command):
        yield Problem(
            agent,
            NO_MODEL_COMMAND,
            f"nothing is reviewed or composed for {runtime.name}: agentctl cannot call a model "
            "through it, and the entry has no `model_command`",
            f"run `agentctl agents set {agent} model_command COMMAND`, and apply",
        )
