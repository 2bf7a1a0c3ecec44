"""`completion`: shell completion, for whichever program lists this command."""

import os
from typing import Annotated, Literal

import typer

from agentctl.cli.commands import Group
from agentctl.cli.streams import write_lines
from agentctl.cli.typer_private import completion_init, get_completion_script, shell_complete

app = typer.Typer()


@app.command()
def completion(
    ctx: typer.Context,
    shell: Annotated[
        Literal["bash", "zsh", "fish"],
        typer.Argument(metavar="SHELL", case_sensitive=False, help="bash, zsh or fish."),
    ],
) -> None:
    """Print a shell's completion script.

    Load it from the shell's start-up file.

    $ eval "$(agentctl completion bash)"
    $ agentctl completion fish > ~/.config/fish/completions/agentctl.fish
    """
    name = str(ctx.find_root().info_name)
    write_lines([get_completion_script(prog_name=name, complete_var=_variable(name), shell=shell)])


def complete(root: Group) -> int:
    """Answer the script, which runs the program with a variable set."""
    name = str(root.name)
    completion_init()
    return shell_complete(root, {}, name, _variable(name), os.environ[_variable(name)])


def _variable(program: str) -> str:
    return f"_{program.upper()}_COMPLETE"
