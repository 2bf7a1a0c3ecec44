"""What the commands of all verbs share: their common options, and the way to ask and print."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentctl.cli.commands import Group, Printing, parameters_of
from agentctl.cli.options import (
    Labels,
    OfProject,
    OfRuntime,
    Output,
    Sample,
    Until,
    parse_labels,
    setting,
)
from agentctl.cli.output import exit_status, format_of, print_answer
from agentctl.core.errors import BadInput
from agentctl.core.home import Narrowing
from agentctl.core.problems import Problem
from agentctl.store.places import config_dir, leftovers_path
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import DEFAULT_TIMEOUT, MAX_TIMEOUT, Query, Recall, Usage
from agentctl.verbs.table import answer, make_query

if TYPE_CHECKING:
    from agentctl.fleet.own_recall import Patience


def _common_options(
    no_redact: Annotated[
        bool, typer.Option("--no-redact", help="Show and match secrets. Only for `self`.")
    ] = False,
    timeout: Annotated[
        float,
        typer.Option(
            min=0.001, max=MAX_TIMEOUT, metavar="SECONDS", help="Then stop, with what was found."
        ),
    ] = DEFAULT_TIMEOUT,
    label: Labels = None,
    output: Output = None,
    sample: Sample = False,
) -> None: ...


class Verb(Printing):
    """A command that answers with the verbs' document. It gains their common options."""

    prints_document = True
    common_options = staticmethod(_common_options)


def _narrowing(
    until: Until = None, project: OfProject = None, runtime: OfRuntime = None
) -> None: ...


class NarrowedVerb(Verb):
    """A verb whose query is `Narrowed`. It gains those options too, and `ask_verb` sends them."""

    def __init__(self, name: str | None, **attributes: Any) -> None:
        narrowing = parameters_of(_narrowing)
        super().__init__(name, **attributes | {"params": attributes["params"] + narrowing})
        self.not_passed |= {option.name for option in narrowing}


class VerbGroup(Group):
    prints_document = True


def run_verb(ctx: typer.Context, verb: str, agent: str | None, **options: object) -> None:
    finish_verb(ctx, ask_verb(ctx, verb, agent, options))


def ask_verb(
    ctx: typer.Context,
    verb: str,
    agent: str | None,
    options: dict[str, object],
    patience: "Patience | None" = None,
) -> Answer[Any]:
    common = {"redact": not ctx.params["no_redact"], "timeout": ctx.params["timeout"]}
    if isinstance(ctx.command, NarrowedVerb):
        common |= {name: ctx.params[name] for name in Narrowing.__struct_fields__}
    query = make_query(verb, options | common)
    labels = parse_labels(ctx.params["label"])

    def asked(query: Query) -> Answer[Any]:
        if setting(ctx, "sample"):
            return _ask_sample(agent, query, labels)
        if format_of(ctx) == "compact":
            from agentctl.mcp.reads import ask_for_a_model

            return ask_for_a_model(agent, query, labels, patience)
        from agentctl.fleet.routing import ask

        return ask(agent, query, labels, patience, is_for_owner=True)

    if ctx.params.get("group"):
        from agentctl.verbs.groups import ask_grouped

        return ask_grouped(asked, query)
    return asked(query)


def old_places(ctx: typer.Context, agent: str | None) -> list[Problem]:
    """Those that are still to be cleaned. With none, as is usual, nothing more is imported."""
    if (
        agent == "self"
        or setting(ctx, "sample")
        or not os.path.exists(leftovers_path(config_dir()))
    ):
        return []
    from agentctl.health.old_places import not_cleaned

    return not_cleaned(agent, parse_labels(ctx.params["label"]))


def finish_verb(ctx: typer.Context, result: Answer[Any]) -> None:
    result.warnings += ctx.meta.get("doubts", ())
    print_answer(result, format_of(ctx))
    ctx.exit(exit_status(result))


def _ask_sample(agent: str | None, query: Query, labels: Mapping[str, str]) -> Answer[Any]:
    from agentctl.sample import sample_home

    if labels or agent not in ("self", "all", None):
        raise BadInput(
            "the sample has only the agent `self`, with no labels",
            hint="ask for `self`, or leave out --sample",
            code="unknown_agent",
        )
    if isinstance(query, Recall):
        from agentctl.fleet.own_recall import answer_unstored

        return answer_unstored(sample_home(), query)
    if isinstance(query, Usage):
        from agentctl.verbs.usage_groups import ask_usage

        return ask_usage(lambda each: answer(sample_home(), each, is_for_owner=True), query)
    return answer(sample_home(), query, is_for_owner=True)
