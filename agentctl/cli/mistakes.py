"""Explains a command line that could not be parsed."""

import shlex

from agentctl.cli.commands import Command, Documented, Group, parameters_of
from agentctl.cli.options import BAD_USAGE, Format, Output, setting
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
    if missing and missing.name == "agent" and len(_arguments(command)) == 1:
        after = words.index(str(ctx.info_name)) + 1
        is_group = isinstance(command, Group)
        rest = words[after:] or (list(command.members)[:1] if isinstance(command, Group) else [])
        # In `sessions grep self PATTERN` the agent is there, but misplaced.
        agent = rest.pop(1) if is_group and rest[1:2] in (["self"], ["all"]) else "self"
        fixed = [str(ctx.find_root().info_name), *words[:after], agent, *rest]
        return f"name the agent first, as in `{shlex.join(fixed)}`"
    if isinstance(command, Group) and not isinstance(error, NoSuchOption):
        return f"use one of {', '.join(command.members)}; {see_help}"
    if missing and isinstance(command, Documented):
        return f"write it as in `{command.examples[0]}`; {see_help}"
    if isinstance(error, NoSuchOption) and {"pattern", "query"} & set(_arguments(command)):
        return f"put text that starts with `-` after `--`, or {see_help}"
    if "extra argument" in error.message:
        return f"put quotes around text with spaces, or {see_help}"
    return see_help


def _arguments(command: BaseCommand) -> list[str | None]:
    return [param.name for param in command.params if param.param_type_name == "argument"]


def _path(ctx: Context) -> list[str]:
    if not ctx.parent:
        return [str(ctx.info_name)]
    agent = setting(ctx.parent, "agent")
    return [*_path(ctx.parent), *([agent] if agent else []), str(ctx.info_name)]
