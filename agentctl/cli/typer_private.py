"""Every name that is used from beneath typer's public interface, its own copy of click included.

Any release of typer may move them, so ruff lets no other module import them. `import typer` has
loaded all of these modules already.
"""

from typer._click import Command as BaseCommand
from typer._click import Context, HelpFormatter, Parameter
from typer._click.exceptions import MissingParameter, NoArgsIsHelpError, NoSuchOption, UsageError
from typer._click.shell_completion import CompletionItem
from typer._completion_classes import completion_init
from typer._completion_shared import get_completion_script
from typer._types import TyperChoice
from typer.completion import shell_complete
from typer.main import get_command_from_info, get_params_convertors_ctx_param_name_from_function
from typer.models import CommandInfo

__all__ = [
    "BaseCommand",
    "CommandInfo",
    "CompletionItem",
    "Context",
    "HelpFormatter",
    "MissingParameter",
    "NoArgsIsHelpError",
    "NoSuchOption",
    "Parameter",
    "TyperChoice",
    "UsageError",
    "completion_init",
    "get_command_from_info",
    "get_completion_script",
    "get_params_convertors_ctx_param_name_from_function",
    "shell_complete",
]
