"""The table of commands, and the options that go before any of them."""

from agentctl.cli.commands import Entry, Group, program
from agentctl.cli.options import Output, Sample, Version

COMMANDS = {
    "sessions": Entry("agentctl.cli.sessions:app", "Search and read an agent's sessions."),
    "recall": Entry("agentctl.cli.recall:app", "Find what was said about something, best first."),
    "mem": Entry("agentctl.cli.mem:app", "List what an agent remembers."),
    "skills": Entry("agentctl.cli.skills:app", "List an agent's skills."),
    "candidates": Entry("agentctl.cli.candidates:app", "List ideas for skills and memories."),
    "ws": Entry("agentctl.cli.ws:app", "Look into an agent's workspace."),
    "apply": Entry("agentctl.cli.apply:app", "Make an agent's home match its entry."),
    "diff": Entry("agentctl.cli.apply:diff_app", "Show what `apply` would change."),
    "cron": Entry("agentctl.cli.cron:app", "Run an agent's scheduled job."),
    "dream": Entry("agentctl.cli.dream:app", "Compose skills and memory, and read the diary."),
    "curate": Entry("agentctl.cli.curate:app", "Review, keep or take back what was learned."),
    "think": Entry("agentctl.cli.think:app", "Reason about a hard question in the background."),
    "mcp": Entry("agentctl.cli.mcp:app", "Serve agentctl's tools to an agent's session."),
    "index": Entry("agentctl.cli.index:app", "Keep up the index that `recall` searches."),
    "agents": Entry("agentctl.cli.agents:app", "Declare agents, and change their settings."),
    "hosts": Entry("agentctl.cli.hosts:app", "Enrol the other machines of the fleet."),
    "status": Entry("agentctl.cli.status:app", "See who is learning, and who needs you."),
    "doctor": Entry("agentctl.cli.doctor:app", "Find what keeps an agent from learning."),
    "report": Entry("agentctl.cli.report:app", "Write a page about what was learned and spent."),
    "audit": Entry("agentctl.cli.audit:app", "Show who read whom, and who was refused."),
    "demo": Entry("agentctl.cli.demo:app", "Watch an agent learn, with a scripted model."),
    "completion": Entry("agentctl.cli.completion:app", "Print a shell's completion script."),
}


def agentctl(
    output: Output = None,
    sample: Sample = False,
    version: Version = False,
) -> None:
    """The control plane for a fleet of AI coding agents.

    An agent is `self` (your own home), a name in the ledger, or `all`. Answers are tables on a
    terminal, and JSON anywhere else.

    $ agentctl sessions self grep -i migration
    $ agentctl --sample sessions self list
    """


def root() -> Group:
    group = program(agentctl, COMMANDS)
    # A mistake before the command's name may well be in a script's call of a verb.
    group.prints_document = True
    return group
