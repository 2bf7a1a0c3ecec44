"""What a tool is, and how its arguments are described and checked. Nothing here needs the SDK."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from agentctl.verbs.options import mistake_in

Form = TypeVar("Form", bound=Struct)
Schema = dict[str, Any]


class Reply(NamedTuple):
    text: str
    is_error: bool = False


class Tool(NamedTuple):
    name: str
    description: str
    schema: Schema
    # It takes the arguments, and the runtime that started the server, if that is known.
    run: Callable[[Mapping[str, Any], str | None], Reply]
    is_read_only: bool = False


def schema_of(form: type[Struct]) -> Schema:
    """With no references and no unions, which some providers' APIs refuse."""
    whole = msgspec.json.schema(form)["$defs"][form.__name__]
    tag = form.__struct_config__.tag_field
    return {
        "type": "object",
        "properties": {name: _plain(it) for name, it in whole["properties"].items() if name != tag},
        "required": [name for name in whole["required"] if name != tag],
        "additionalProperties": False,
    }


def checked(arguments: Mapping[str, Any], tool: str, form: type[Form]) -> Form:
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(given, form)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise mistake_in(given, tool, form) from error


def _plain(schema: Schema) -> Schema:
    plain = {name: value for name, value in schema.items() if name != "anyOf"}
    plain |= next((it for it in schema.get("anyOf", ()) if it != {"type": "null"}), {})
    if not plain.get("default"):
        plain.pop("default", None)
    if "enum" in plain:
        plain["type"] = "string"
    if "items" in plain:
        plain["items"] = _plain(plain["items"])
    return plain
