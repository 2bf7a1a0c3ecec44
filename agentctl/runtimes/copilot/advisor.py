"""The rules that a job's command lacks. Copilot has no rule for just one command."""

from collections.abc import Iterator
from functools import cached_property

from agentctl.runtimes.advice import Advisor, Asked, InEffect, defeated_by
from agentctl.runtimes.breadth import open_prefix
from agentctl.runtimes.plain_commands import NoRule, plain_commands
from agentctl.runtimes.transcripts import argument
from agentctl.store.jobs import applied_jobs, jobs_path
from agentctl.store.journal.lanes import journaled_jobs


class CopilotAdvisor(Advisor):
    def needed(self, asked: Asked) -> Iterator[str | InEffect]:
        if not self._is_a_job:
            raise NoRule("Copilot takes an entry's rules only in a job")
        if asked.call.tool != "bash" or not (line := argument(asked.call, "command")):
            raise NoRule("only commands get a suggested rule in Copilot")
        path = jobs_path(self.home.path)
        for command in plain_commands(line):
            if command.writes:
                raise NoRule("no rule of Copilot allows a redirection")
            for rule in self._matching("deny", command.words):
                raise defeated_by("deny", rule, path)
            prefix = open_prefix(command) or []
            if allowed := self._matching("allow", command.words):
                yield InEffect(allowed[0], path)
            elif len(prefix) == 1 + (command.spelled[:1] == ["git"]) and command.spelled:
                yield f"shell({' '.join(prefix)}:*)"
            else:
                program = command.text.split()[0][:80]
                raise NoRule(f"a rule takes any arguments, so `{program}` might run any command")

    def _matching(self, effect: str, words: list[str]) -> list[str]:
        flag = f"--{effect}-tool="
        starts = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
        covering = {"shell", *(f"shell({it}{end})" for it in starts for end in ("", ":*"))}
        return [it[len(flag) :] for it in self._flags if it.removeprefix(flag) in covering]

    @cached_property
    def _is_a_job(self) -> bool:
        session = ("copilot", self.transcript.parent.name)
        return session in journaled_jobs(self.home.path, self.problems)

    @cached_property
    def _flags(self) -> list[str]:
        """Every job has the same."""
        jobs = applied_jobs(self.home.path, self.problems)
        return [it for job in jobs[:1] for it in job.rules or ()]
