"""The table of commands, and the options that go before any of them."""

from functools import partial

import typer

from agentctl.cli.commands import Group, Subcommand, program
from agentctl.cli.options import Output, Sample, Version

# By task, as `--help` lists them.
COMMANDS = {
    "Search an agent's work": {
        "sessions": "Search and read an agent's sessions.",
        "recall": "Find what was said about something, best first.",
        "ws": "Look into an agent's workspace.",
        "usage": "Add up tokens and dollars.",
        "resume": "Go on with a session, in its runtime and its folder.",
        "index": "Keep up the index that `recall` searches.",
    },
    "See what it knows": {
        "lessons": "List what was learned, and whether its trouble came back.",
        "candidates": "List ideas for skills and memories.",
        "skills": "List an agent's skills.",
        "mem": "List what an agent remembers.",
    },
    "Make it learn": {
        "apply": "Make an agent's home match its entry.",
        "diff": "Show what `apply` would change.",
        "dream": "Compose skills and memory, and read the diary.",
        "curate": "Review, keep or take back what was learned.",
        "think": "Reason about a hard question in the background.",
        "pause": "Stop all learning at once. Jobs go on.",
        "unpause": "Let a paused agent learn again.",
    },
    "Keep watch": {
        "status": "See who is working and learning, and who needs you.",
        "doctor": "Find what keeps an agent from working or learning.",
        "jobs": "List the runs of scheduled jobs, and why any failed.",
        "report": "Write a page about what was learned and spent.",
        "audit": "Show who read whom, and who was refused.",
    },
    "Run a fleet": {
        "agents": "Declare agents, and change their settings.",
        "hosts": "Enrol the other machines of the fleet.",
        "library": "Keep skills and memories for a team.",
    },
    "Get started": {
        "demo": "Watch an agent learn, with a scripted model.",
        "completion": "Print a shell's completion script.",
    },
    "Run by other programs": {
        "mcp": "Serve agentctl's tools to an agent's session.",
        "cron": "Run an agent's scheduled job.",
        "handover": "Take changes from the control host, which runs this.",
    },
}


def _app_of(command: str) -> typer.Typer:
    """Imported only now, so that no command pays for another's libraries."""
    match command:
        case "sessions":
            from agentctl.cli.sessions import app
        case "resume":
            from agentctl.cli.resume import app
        case "recall":
            from agentctl.cli.recall import app
        case "mem":
            from agentctl.cli.knowledge import mem_app as app
        case "skills":
            from agentctl.cli.knowledge import skills_app as app
        case "candidates":
            from agentctl.cli.knowledge import candidates_app as app
        case "lessons":
            from agentctl.cli.knowledge import lessons_app as app
        case "usage":
            from agentctl.cli.usage import app
        case "ws":
            from agentctl.cli.ws import app
        case "apply":
            from agentctl.cli.apply import app
        case "diff":
            from agentctl.cli.apply import diff_app as app
        case "cron":
            from agentctl.cli.cron import app
        case "jobs":
            from agentctl.cli.jobs import app
        case "dream":
            from agentctl.cli.dream import app
        case "curate":
            from agentctl.cli.curate import app
        case "pause":
            from agentctl.cli.pause import app
        case "unpause":
            from agentctl.cli.pause import unpause_app as app
        case "think":
            from agentctl.cli.think import app
        case "mcp":
            from agentctl.cli.mcp import app
        case "index":
            from agentctl.cli.index import app
        case "agents":
            from agentctl.cli.agents import app
        case "library":
            from agentctl.cli.library import app
        case "hosts":
            from agentctl.cli.hosts import app
        case "handover":
            from agentctl.cli.handover import app
        case "status":
            from agentctl.cli.status import app
        case "doctor":
            from agentctl.cli.doctor import app
        case "report":
            from agentctl.cli.report import app
        case "audit":
            from agentctl.cli.audit import app
        case "demo":
            from agentctl.cli.demo import app
        case "completion":
            from agentctl.cli.completion import app
    return app


def agentctl(
    output: Output = None,
    sample: Sample = False,
    version: Version = False,
) -> None:
    """The control plane for a fleet of AI coding agents.

    An agent is `self` (your own home), a name in the ledger, or `all`. A query can leave it out.
    Answers are tables on a terminal, and JSON anywhere else. A model should ask for `-o compact`.

    $ agentctl sessions grep -i migration
    $ agentctl --sample sessions list
    """


def root() -> Group:
    commands = {
        name: Subcommand(line, partial(_app_of, name), heading)
        for heading, lines in COMMANDS.items()
        for name, line in lines.items()
    }
    group = program(agentctl, commands)
    # A mistake before the command's name may well be in a script's call of a verb.
    group.prints_document = True
    return group
