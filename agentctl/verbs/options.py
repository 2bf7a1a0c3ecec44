"""Saying, in a caller's terms, what is wrong with the options of a query."""

from collections.abc import Mapping
from reprlib import repr as brief

import msgspec
from msgspec import Struct, inspect

from agentctl.core.errors import BadInput, did_you_mean


def mistake_in(given: Mapping[str, object], verb: str, query: type[Struct]) -> BadInput:
    fields = {field.name: field for field in msgspec.structs.fields(query)}
    hint = f"the options of {verb} are {', '.join(sorted(fields))}"
    for name, value in given.items():
        if name not in fields:
            nearest = did_you_mean(name[:80], fields)
            return BadInput(f"{verb} has no option {brief(name)}{nearest}", hint=hint)
        try:
            msgspec.convert(value, fields[name].type)
        except (msgspec.ValidationError, UnicodeError):
            wanted = _in_words(inspect.type_info(fields[name].type))
            return BadInput(f"cannot use {brief(value)} for {name}", hint=f"give {wanted}")
    missing = [name for name, field in fields.items() if field.required and name not in given]
    return BadInput(f"{verb} needs the option {' and '.join(missing)}", hint=hint)


def _in_words(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata(type=inner):
            return _in_words(inner)
        case inspect.DictType():
            return "an object whose values are text"
        case inspect.UnionType(types=types):
            return _in_words(next(each for each in types if each != inspect.NoneType()))
        case inspect.LiteralType(values=values):
            return f"one of {', '.join(map(str, values))}"
        case inspect.VarTupleType(item_type=item):
            return f"{_in_words(item)}, or a list of such"
        case inspect.IntType(ge=least, le=most):
            return f"a whole number from {least} {f'to {most}' if most else 'up'}"
        case inspect.FloatType(gt=above, le=most):
            return f"a number above {above} and up to {most}"
        case inspect.BoolType():
            return "true or false"
    return "UTF-8 text"
