"""Explains a command line that could not be parsed."""

import shlex

from agentctl.cli.commands import Command, Documented, Group, parameters_of
from agentctl.cli.implied import is_agent
from agentctl.cli.options import BAD_USAGE, Format, Output, ledger_names
from agentctl.cli.output import format_of
from agentctl.cli.typer_private import (
    BaseCommand,
    Context,
    MissingParameter,
    NoSuchOption,
    UsageError,
)
from agentctl.core.errors import BadInput


def explain(error: UsageError, ctx: Context, words: list[str]) -> BadInput:
    cause = " ".join(error.format_message().split()).rstrip(".")
    return BadInput(cause[:1].lower() + cause[1:], hint=_hint(error, ctx, words), code=BAD_USAGE)


def format_in(words: list[str]) -> Format:
    """The format that was asked for, though parsing stopped before it came to `-o`."""

    def only_output(output: Output = None) -> None: ...

    reader = Command(None, params=parameters_of(only_output), add_help_option=False)
    return format_of(
        reader.make_context(None, list(words), ignore_unknown_options=True, resilient_parsing=True)
    )


def _hint(error: UsageError, ctx: Context, words: list[str]) -> str:
    see_help = f"see `{shlex.join([*_path(ctx), '--help'])}`"
    command = ctx.command
    missing = error.param if isinstance(error, MissingParameter) else None
    if hint := _about_the_agent(error, ctx, words):
        return hint
    if isinstance(command, Group) and not isinstance(error, NoSuchOption):
        return f"use one of {', '.join(command.members)}; {see_help}"
    if missing and isinstance(command, Documented):
        return f"write it as in `{_example(command)}`; {see_help}"
    if isinstance(error, NoSuchOption) and {"pattern", "query"} & set(_arguments(command)):
        return f"put text that starts with `-` after `--`, or {see_help}"
    if "extra argument" in error.message:
        return f"put quotes around text with spaces, or {see_help}"
    return see_help


def _example(command: Documented) -> str:
    """Where the ledger has no agents, the word that was left out is most likely `self`."""
    is_for_self = not command.implies_self and ledger_names() == []
    own = [it for it in command.examples if is_for_self and "self" in it.split()]
    return (own or command.examples)[0]


def _about_the_agent(error: UsageError, ctx: Context, words: list[str]) -> str | None:
    """It was put after the subcommand, or a name in the ledger was meant as another word."""
    program, name, group = str(ctx.find_root().info_name), str(ctx.info_name), ctx.parent
    at = words.index(name) if name in words else len(words)
    if "extra argument" in error.message and group and _arguments(group.command) == ["agent"]:
        is_left_out = words[at - 1] == group.info_name
        if is_left_out and (agent := next(filter(is_agent, words[at + 1 : at + 2]), None)):
            fixed = [program, *words[:at], agent, name, *words[at + 2 :]]
            return f"name the agent first, as in `{shlex.join(fixed)}`"
    agent = ctx.params.get("agent")
    is_named = agent != "self" and agent in words[at + 1 :] and is_agent(agent)
    if is_named and (
        isinstance(error, MissingParameter) or agent in getattr(ctx.command, "members", ())
    ):
        fixed = [program, *words[: at + 1], "self", *words[at + 1 :]]
        return f"{agent!r} was taken for the agent; if it is not, write `{shlex.join(fixed)}`"
    return None


def _arguments(command: BaseCommand) -> list[str | None]:
    return [param.name for param in command.params if param.param_type_name == "argument"]


def _path(ctx: Context) -> list[str]:
    if not ctx.parent:
        return [str(ctx.info_name)]
    return [*_path(ctx.parent), str(ctx.info_name)]
