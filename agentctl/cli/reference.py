"""Writes the reference, and docs/ledger.md's settings: `python -m agentctl.cli.reference`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from inspect import cleandoc
from pathlib import Path
from typing import Any

from msgspec import NODEFAULT
from msgspec import inspect as types

from agentctl.cli.commands import Documented, Group
from agentctl.cli.program import EXIT_INTERRUPTED
from agentctl.cli.root import root
from agentctl.cli.typer_private import BaseCommand, Context, TyperChoice
from agentctl.cli.verb import Verb
from agentctl.core import errors
from agentctl.core.problems import Problem
from agentctl.store.ledger.settings import SETTINGS, Settings
from agentctl.verbs.answer import AgentCounts, Answer, to_json
from agentctl.verbs.groups import IdeaGroup, LessonGroup
from agentctl.verbs.queries import Promotion, Query
from agentctl.verbs.table import VERBS

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
LEDGER_PAGE = PAGE.with_name("ledger.md")

_OUTPUT = """\
A verb prints a table on a terminal, and one JSON document anywhere else. `-o jsonl` prints one
item a line, and the rest of the document as the last line of standard error. A verb that fails
prints the same document, with `errors` filled. Output is UTF-8. Times are ISO 8601 in UTC in JSON,
and local in tables. Lists of values may grow. `-o compact` is
[for a model](mcp.md#from-the-command-line).

A table drops its lesser columns to fit the terminal, or `COLUMNS`. It shows the start of each
session id, which is enough for `sessions show`. `NO_COLOR=1` turns colour off, and
`AGENTCTL_DEBUG=1` turns a failure into a traceback."""
_CLIENT = """\
```python
import agentctl

document = agentctl.query("self", "sessions.grep", pattern="deploy", since="7d")
```

`query` returns the JSON document as a dict, and raises `agentctl.AgentctlError` (with `code`,
`message` and `hint`) when the query cannot be run. `labels={"team": "billing"}` narrows `all`.
Options, and `group=True`, mean what the flags of the same name do. `project` may be a `Path`."""
_EXIT_STATUSES = (
    (0, "Answered, even with no items; or the reader closed the pipe."),
    (errors.EXIT_FAILED, "Failed."),
    (errors.EXIT_BAD_INPUT, "Bad usage or input."),
    (errors.EXIT_DENIED, "Denied."),
    (errors.EXIT_PARTIAL, "Partial: `errors` says what may be missing."),
    (errors.EXIT_DIFFERS, "`diff` found something to change, or `doctor` a failure."),
    (EXIT_INTERRUPTED, "Interrupted."),
)
_SCALARS = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.NoneType: "null",
    types.AnyType: "any",
    types.DictType: "object",
}


def walk(command: BaseCommand, parent: Context | None = None, name: str = "") -> Iterator[Context]:
    """A context for this command and for each one below it."""
    ctx = Context(command, parent, name or command.name)
    yield ctx
    if isinstance(command, Group):
        for member in command.members:
            if below := command.get_command(ctx, member):
                yield from walk(below, ctx, member)


def reference() -> str:
    contexts = list(walk(root()))
    common = next(ctx.command.common for ctx in contexts if isinstance(ctx.command, Verb))
    blocks = [
        "# Reference",
        "`python -m agentctl.cli.reference` writes this page from the code.",
        "## Commands",
        *(block for ctx in contexts for block in _command(ctx)),
        "### Options of every verb",
        _parameters(common),
        "## Output",
        _OUTPUT,
        _fields(Answer),
        "### AgentCounts",
        _fields(AgentCounts),
        "### Problem",
        _fields(Problem),
        "## Items",
        *_items(),
        "## Python client",
        _CLIENT,
        _client_verbs(),
        "## Exit status",
        _table(("Status", "Meaning"), ((str(code), text) for code, text in _EXIT_STATUSES)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _command(ctx: Context) -> Iterator[str]:
    command = ctx.command
    assert isinstance(command, Documented)
    common = command.common if isinstance(command, Verb) else []
    arguments = [piece for param in command.params for piece in param.get_usage_pieces(ctx)]
    yield f"### `{re.sub('[{}]', '', ' '.join([ctx.command_path, *arguments]))}`"
    yield command.description
    yield _parameters([param for param in command.params if param not in common])
    if common:
        yield "It also takes the [options of every verb](#options-of-every-verb)."
    yield "\n".join(["```sh", *command.examples, "```"])


def _parameters(params: Sequence[Any]) -> str:
    lines = []
    for param in params:
        is_option = param.param_type_name == "option"
        name = " ".join(filter(None, [", ".join(param.opts) if is_option else "", param.metavar]))
        facts = [param.help]
        if is_option and isinstance(param.type, TyperChoice):
            facts.append(f"One of {_codes(param.type.choices)}.")
        if most := getattr(param.type, "max", None):
            facts.append(f"At most {most:g}.")
        if param.default:
            facts.append(f"Default: {param.default}.")
        lines.append((f"`{name}`", " ".join(facts)))
    return _table(("Argument or option", "Meaning"), lines) if lines else ""


def _items() -> Iterator[str]:
    pending: list[type] = []
    for verb in VERBS.values():
        pending += [verb.shape.row, *([verb.variant[1].row] if verb.variant else [])]
    pending += [IdeaGroup, LessonGroup, Promotion]
    for row in pending:
        yield from (f"### {row.__name__}", cleandoc(row.__doc__ or ""), _fields(row))
        for field in _struct(row).fields:
            pending += [inner for inner in _structs_in(field.type) if inner not in pending]


def _structs_in(kind: types.Type) -> list[type]:
    match _bare(kind):
        case types.UnionType(types=members):
            return [struct for member in members for struct in _structs_in(member)]
        case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
            return _structs_in(item)
        case types.StructType(cls=struct):
            return [struct]
    return []


def _client_verbs() -> str:
    common = _struct(Query).fields
    lines = [("every verb", _options(common), "")]
    for name, verb in VERBS.items():
        own = [field for field in _struct(verb.query).fields if field not in common]
        items = _link(verb.shape.row)
        if verb.variant:
            items += f"; with `{verb.variant[0]}`, {_link(verb.variant[1].row)}"
        lines.append((f"`{name}`", _options(own), items))
    return _table(("Verb", "Options", "Items"), lines)


def _options(fields: Iterable[types.Field]) -> str:
    def describe(field: types.Field) -> str:
        kind = _type(field.type).removesuffix(" or null")
        if field.required:
            kind += "; required"
        elif field.default and field.default is not NODEFAULT:
            kind += f"; default {to_json(field.default).decode()}"
        return f"`{field.name}` ({kind})"

    return "<br>".join(map(describe, fields))


def _fields(struct: type) -> str:
    lines = (
        (f"`{field.name}`", _type(field.type), _description(field.type))
        for field in _struct(struct).fields
    )
    return _table(("Field", "Type", "Meaning"), lines)


def _struct(struct: type) -> types.StructType:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    return info


def _bare(kind: types.Type) -> types.Type:
    return kind.type if isinstance(kind, types.Metadata) else kind


def _description(kind: types.Type) -> str:
    schema = kind.extra_json_schema if isinstance(kind, types.Metadata) else None
    return str((schema or {}).get("description", ""))


def _type(kind: types.Type) -> str:
    match _bare(kind):
        case types.UnionType(types=members):
            return " or ".join(map(_type, members))
        case types.LiteralType(values=values):
            return _codes(values)
        case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
            return "list" if isinstance(item, types.AnyType) else f"list of {_type(item)}"
        case types.TupleType(item_types=items):
            return f"[{', '.join(map(_type, items))}]"
        case types.StructType(cls=struct):
            return _link(struct)
        case scalar:
            return _SCALARS[type(scalar)]


def ledger_page() -> str:
    """As it is, but for its table of settings."""
    headers = ("key", "variable", "default", "meaning")
    rows = [
        (f"`{key}`", f"`{it.variable}`", _default(getattr(Settings(), key)), it.meaning)
        for key, it in SETTINGS.items()
    ]
    above, below = LEDGER_PAGE.read_text(encoding="utf-8").split(f"| {' | '.join(headers)} |\n")
    return above + _table(headers, rows) + below[below.index("\n\n") :]


def _default(value: object) -> str:
    if isinstance(value, int | float):
        return str(value).lower()
    return f"`{value}`" if value and isinstance(value, str) else ""


def _link(struct: type) -> str:
    return f"[{struct.__name__}](#{struct.__name__.lower()})"


def _codes(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def _table(headers: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    every = [headers, ["---"] * len(headers), *lines]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in every
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
    LEDGER_PAGE.write_text(ledger_page(), encoding="utf-8")
