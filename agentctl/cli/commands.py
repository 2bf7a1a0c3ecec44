"""Commands and groups that are built only when they are run, and whose help has examples.

To add a command, give its module an `app = typer.Typer()` and name that in `root.py`.
An app with one command is that command; one with a callback is a group. Lines of a docstring that
start with `$ ` are the examples.
"""

from collections.abc import Callable, Mapping
from itertools import chain, groupby
from math import inf
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from agentctl.cli.options import Output, setting
from agentctl.cli.streams import write_lines
from agentctl.cli.typer_private import (
    BaseCommand,
    CommandInfo,
    CompletionItem,
    Context,
    HelpFormatter,
    Parameter,
    get_command_from_info,
    get_params_convertors_ctx_param_name_from_function,
)
from agentctl.core.errors import did_you_mean

_HEADING = "Commands"
_ALSO_MEANT = {"search": ("sessions grep", "recall")}


class Subcommand(NamedTuple):
    """A command's line in the list of commands, and what imports its app."""

    summary: str
    load: Callable[[], typer.Typer]
    heading: str = _HEADING


class Documented(BaseCommand):
    # Whether a failure is printed as the verbs' JSON document too.
    prints_document = False

    def __init__(self, name: str | None, **attributes: Any) -> None:
        super().__init__(name=name, **attributes)
        self.arguments = [it for it in self.params if it.param_type_name == "argument"]
        # A command that needs an agent first takes `self`, where that leaves no doubt.
        self.implies_self = any(it.name == "agent" and it.required for it in self.arguments[:1])
        if self.implies_self:
            self.arguments[0].required, self.arguments[0].default = False, "self"

    @property
    def examples(self) -> list[str]:
        return [line[2:] for line in self._help_lines() if line.startswith("$ ")]

    @property
    def description(self) -> str:
        return "\n".join(line for line in self._help_lines() if not line.startswith("$ ")).strip()

    def _help_lines(self) -> list[str]:
        return [line.strip() for line in (self.help or "").splitlines()]

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: Context | None = None,
        **extra: Any,
    ) -> Context:
        extra.setdefault("help_option_names", ["-h", "--help"])
        return super().make_context(info_name, args, parent, max_content_width=100, **extra)

    def make_parser(self, ctx: Context) -> Any:
        # The error handler needs to know how far the command line got.
        if isinstance(ctx.obj, list):
            ctx.obj.append(ctx)
        return super().make_parser(ctx)

    def get_help_option(self, ctx: Context) -> TyperOption | None:
        if option := super().get_help_option(ctx):
            option.callback = _show_help
        return option

    def format_help(self, ctx: Context, formatter: HelpFormatter) -> None:
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(self.description)
        self.format_options(ctx, formatter)
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"  {example}\n")


class Command(Documented, TyperCommand):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if not self.implies_self or args[:1] in (["self"], ["all"]):
            return super().parse_args(ctx, args)
        from agentctl.cli import implied

        words, rest, is_read = self._words_in(ctx, args), self.arguments[1:], self.prints_document
        needed = sum(it.required for it in rest)
        most = inf if any(it.nargs < 0 for it in rest) else len(rest)
        is_sample = "--sample" in args or bool(setting(ctx, "sample"))
        if not implied.lacks_agent(words, needed, most, is_read, is_sample):
            if is_read and len(words) <= most and not ctx.resilient_parsing:
                implied.note_the_other_reading(ctx, words[0])
            return super().parse_args(ctx, args)
        if ctx.resilient_parsing:
            # With no word yet, it is the agent that is being completed.
            return super().parse_args(ctx, ["self", *args] if words else args)
        left = super().parse_args(ctx, ["self", *args])
        if is_read:
            implied.note_a_doubt(ctx, words[0] if len(words) > needed else None)
        else:
            implied.check_may_change_self(ctx.command_path)
        return left

    def _words_in(self, ctx: Context, args: list[str]) -> list[str]:
        """Those that are no option, and no option's value."""
        parser = self.make_parser(ctx)
        values, extra, _ = parser.parse_args(list(args))
        given = [values.get(it.name) for it in self.arguments]
        words = chain.from_iterable(it if isinstance(it, tuple) else [it] for it in given)
        return [*(word for word in words if isinstance(word, str)), *extra]


def _output_option(output: Output = None) -> None: ...


class Printing(Command):
    """A command that gains `-o`. Its function is not passed that: `format_of` reads it."""

    common_options: Callable[..., None] = staticmethod(_output_option)

    def __init__(self, name: str | None, **attributes: Any) -> None:
        super().__init__(name, **attributes)
        self.common = parameters_of(self.common_options)
        self.params += self.common
        self.not_passed = {option.name for option in self.common}

    def invoke(self, ctx: Context) -> Any:
        assert self.callback
        own = ctx.params.keys() - self.not_passed
        return ctx.invoke(self.callback, **{name: ctx.params[name] for name in own})


class Group(Documented, TyperGroup):
    # Each subcommand by name: a function of this group's app, or an app of its own.
    members: Mapping[str, CommandInfo | Subcommand]

    def list_commands(self, ctx: Context) -> list[str]:
        return list(self.members)

    def get_command(self, ctx: Context, cmd_name: str) -> BaseCommand | None:
        member = self.members.get(cmd_name)
        if isinstance(member, Subcommand):
            return _build_app(member.load())
        return _build_command(member) if member else None

    def resolve_command(
        self, ctx: Context, args: list[str]
    ) -> tuple[str | None, BaseCommand | None, list[str]]:
        name = args[0]
        if name not in self.members and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"there is no command {name!r}{self._meant_by(name, ctx)}")
        return super().resolve_command(ctx, args)

    def _meant_by(self, name: str, ctx: Context) -> str:
        """A subcommand that was typed without its group, or else the nearest name."""
        below = [
            f"{group} {name}"
            for group in self.members
            if name in getattr(self.get_command(ctx, group), "members", ())
        ]
        if not below:
            return did_you_mean(name, self.members)
        return f"; did you mean {' or '.join(map(repr, [*_ALSO_MEANT.get(name, ()), *below]))}?"

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        width = max(map(len, self.members))
        for heading, members in groupby(self.members.items(), lambda it: _heading(it[1])):
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(it)) for name, it in members])

    def shell_complete(self, ctx: Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=_summary(it)) for name, it in self.members.items()]
        options = BaseCommand.shell_complete(self, ctx, incomplete)
        return [item for item in names if item.value.startswith(incomplete)] + options


def program(options: Callable[..., None], commands: Mapping[str, Subcommand]) -> Group:
    """A program's root. The function gives it its name, its options and its help."""
    root = _build_group(Group, options, commands)
    root.no_args_is_help = True
    return root


def parameters_of(function: Callable[..., object]) -> list[Parameter]:
    return list(get_params_convertors_ctx_param_name_from_function(function)[0])


def _build_app(app: typer.Typer) -> BaseCommand:
    if not (app.registered_callback and app.registered_callback.callback):
        [only] = app.registered_commands
        return _build_command(only)
    members = {
        info.name or info.callback.__name__.replace("_", "-"): info
        for info in app.registered_commands
        if info.callback
    }
    kind = app.info.cls if isinstance(app.info.cls, type) else Group
    assert issubclass(kind, Group)
    return _build_group(kind, app.registered_callback.callback, members)


def _build_group(
    kind: type[Group],
    options: Callable[..., object],
    members: Mapping[str, CommandInfo | Subcommand],
) -> Group:
    """The function only declares: subcommands read its values with `options.setting`."""
    group = kind(name=options.__name__, params=parameters_of(options), help=options.__doc__)
    group.members = members
    return group


def _build_command(info: CommandInfo) -> BaseCommand:
    if info.cls in (None, TyperCommand):
        info.cls = Command
    return get_command_from_info(info, pretty_exceptions_short=False, rich_markup_mode=None)


def _summary(member: CommandInfo | Subcommand) -> str:
    if isinstance(member, Subcommand):
        return member.summary
    return (member.callback.__doc__ or "").partition("\n")[0]


def _heading(member: CommandInfo | Subcommand) -> str:
    return member.heading if isinstance(member, Subcommand) else _HEADING


def _show_help(ctx: Context, _: Parameter, asked: bool) -> None:
    if asked and not ctx.resilient_parsing:
        write_lines([ctx.get_help()])
        ctx.exit()
