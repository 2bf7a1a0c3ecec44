"""Secrets whose name is in another field: `{"name": "PASSWORD", "value": ...}`, and its kin."""

from collections.abc import Iterator

from agentctl.core.redaction_names import is_secret_literal, name_of
from agentctl.core.redaction_values import Span, compiled, folded

VALUE_FIELDS = """value"|value'|value\\|value:|value=|value =|<value>|<string>|default ="""
# How far a name may stand from its value.
REACH = 160

_SIGN = r"""\\*+["']?[ \t]{0,20}+[:=>][ \t]{0,20}+"""
_VALUE = (
    rf"""(?:value|default(?= )|<string){_SIGN}"""
    r"""(?:\\*+"([^"\\\n]{1,4096}+)|'([^'\n]{1,4096}+)|([^\s"'<\\]{1,4096}+)(?=\r?\n|\\n|</|\Z))"""
)
_LABEL = rf"""(?:(?:name|key){_SIGN}|variable )\\*+["']?([\w./-]{{1,80}}+)"""
_WORD = "pass|pw|secret|token|key|auth|cred"
# The end of a record, or the start of the next.
_BORDER = r"[{}]|/>|\n\s{0,80}+(?:\d++[→\t] *+)?- |\n\n"


def paired(text: str) -> Iterator[Span]:
    lowered = folded(text)
    position = 0
    for field in compiled(_VALUE).finditer(lowered):
        start, end = field.span(field.lastindex or 0)
        low, position = max(position, field.start() - REACH), end
        if not compiled(_WORD).search(lowered, low, end + REACH):
            continue
        label = _label(text, lowered, low, field.start(), end)
        value = text[start:end]
        is_code = field[3] and compiled(r"[\w.]+[,;(\[].*|\w+(?:\.\w+)+|[{\[].*").fullmatch(value)
        if not is_code and (name := name_of(label)) and is_secret_literal(value, name, label):
            yield start, end, name.kind


def _label(text: str, lowered: str, low: int, start: int, end: int) -> str:
    """The name in the same record: the last one before the value, else the first after it."""
    border, labels = compiled(_BORDER).search, compiled(_LABEL)
    for label in reversed(list(labels.finditer(lowered, low, start))):
        # Terraform names a block before its brace.
        inside = label.end() + 3 * label[0].startswith("variable")
        if not border(text, inside, start):
            return text[slice(*label.span(1))]
    after = labels.search(lowered, end, end + REACH)
    return text[slice(*after.span(1))] if after and not border(text, end, after.start()) else ""
