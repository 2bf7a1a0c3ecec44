"""Carrying out assignments on every host at once."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec

from agentctl.admin.local import Assignment, apply_here
from agentctl.admin.remote import hand_over
from agentctl.apply.result import ApplyResult, merged
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.store.ledger.entries import Host, HostEntry
from agentctl.store.ledger.roster import Roster

_AGENTS_AT_ONCE = 8
_HOSTS_AT_ONCE = 32

# The host, or None for this one, and the agent.
Done = set[tuple[str | None, str]]


class Rollout:
    """`hosts` may not be in the ledger yet."""

    def __init__(
        self, roster: Roster, dry_run: bool, hosts: Mapping[str, HostEntry] | None = None
    ) -> None:
        self.roster, self.dry_run, self._hosts = roster, dry_run, hosts or {}
        # A host that gave no answer is not waited for a second time.
        self.silent: dict[str, AgentctlError] = {}

    def run(
        self,
        assignments: Sequence[Assignment],
        explain: Callable[[Assignment, Problem], Problem] = lambda _, error: error,
    ) -> tuple[ApplyResult, Done]:
        """Also gives what had no error."""
        local: list[Assignment] = []
        remote: dict[str, list[Assignment]] = {}
        for each in assignments:
            is_local = self.roster.is_local(each.member)
            (local if is_local else remote.setdefault(str(each.entry.host), [])).append(each)
        with ThreadPoolExecutor(_HOSTS_AT_ONCE) as far, ThreadPoolExecutor(_AGENTS_AT_ONCE) as near:
            from_hosts = far.map(self._on_host, remote, remote.values())
            results = [*near.map(self._here, local), *from_hosts]
        asked = [*((None, [each]) for each in local), *remote.items()]
        done: Done = set()
        failed: Done = set()
        for (host, sent), result in zip(asked, results, strict=True):
            by_name = {each.name: each for each in sent}
            result.errors = [explain(by_name[error.agent], error) for error in result.errors]
            done |= {(host, name) for name in by_name}
            failed |= {(host, error.agent) for error in result.errors}
        return merged(results), done - failed

    def _here(self, assignment: Assignment) -> ApplyResult:
        return apply_here(assignment, self.dry_run)

    def _on_host(self, name: str, assignments: list[Assignment]) -> ApplyResult:
        try:
            if name not in self.silent:
                return hand_over(self._host(name), assignments, self.dry_run, self.roster)
        except AgentctlError as error:
            self.silent[name] = error
        return merged(ApplyResult.of_failure(each.name, self.silent[name]) for each in assignments)

    def _host(self, name: str) -> Host:
        if name in self._hosts:
            return msgspec.convert({**self._hosts[name].given(), "name": name}, Host)
        return self.roster.host(name)
