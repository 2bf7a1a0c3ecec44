"""Secrets that are known by their name: assignments, options, query strings and JSON keys.

Source code assigns to the same names, so each value is weighed against how sure its name is.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from agentctl.core.redaction_values import Span, compiled, is_placeholder, looks_random

MAX_NAME_CHARS = 80
WORDS = ("pass", "pwd", "secret", "token", "key", "auth", "credential")

_NAME_CHARS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"


class Name(NamedTuple):
    kind: str
    # What it takes for a value under this name to be a secret.
    needs: Literal["anything", "random", "long_random"]


# Each is matched against the end of a name in snake case; the first that fits decides.
_NAMES = (
    (r"(?:^|_)(?:has|is|no|use|ask|show|hide|need|needs|requires?)_[a-z]+", None),
    (r"(?:page|next|continuation|sync|cancel|cancellation|idempotency)_?token", None),
    (r"(?:^|_)(?:bos|eos|pad|unk|sep|cls|mask|max|per)_?token", None),
    (r"(?:public|pub|cache|idempotency|primary|foreign|sort|partition)_?key", None),
    (r"pass_?(?:word|wd|phrase|code)(?:_?\d)?", Name("password", "anything")),
    (
        r"(?:^|_)(?:db|pg|ssh|smtp|s?ftp|e?mail|mysql|redis|rabbitmq|admin|root|user|default"
        r"|auth|proxy|ldap|database|postgres|store|key)_?(?:pass|pwd)",
        Name("password", "anything"),
    ),
    (r"(?:^|_)(?:pass|pwd)", Name("password", "random")),
    (r"secret_?access_?key|aws_secret(?:_key)?", Name("aws_secret", "anything")),
    (r"secret(?:_?key(?:_base)?)?", Name("secret", "anything")),
    (r"api_?key", Name("api_key", "anything")),
    (
        r"(?:access|auth|api|refresh|bearer|bot|private"
        r"|github|gh|gitlab|npm|slack|vault|hf)_?token",
        Name("token", "anything"),
    ),
    (r"token", Name("token", "random")),
    (
        r"(?:access|private|signing|encryption|master|license|auth|app|subscription)_?key",
        Name("secret", "random"),
    ),
    (r"(?:^|_)(?:auth|authorization|credentials?)", Name("secret", "long_random")),
    (r"(?:^|_)key", Name("api_key", "long_random")),
)
_ENDINGS = {
    "pass": r"(?:_?(?:word|wd|phrase|code)(?:_?\d)?)?",
    "key": "(?:_base)?",
    "auth": "(?:orization)?",
    "credential": "s?",
}
_SEPARATOR = (
    r"""[\\"'\]*`]{0,5}+[ \t]{0,40}+"""
    r"(?P<sign>: ?[\w.&\[\]]{1,30}+(?: \| \w{1,9}+)? = |:=|=>|\?=|=(?![=~])|:(?![:/])"
    r"|>(?=[^<>\s]{1,200}</))"
)
_QUOTED = (
    r"""[bru]?(?:(?P<triple>"{3}|'{3})([^\n]{1,4096}?)(?P=triple)"""
    r"""|"((?>(?:[^"\\\n]++|\\.){0,999}))"|'((?>(?:[^'\\\n]++|\\.){0,999}))'"""
    r"""|`([^`\n]*+)`"""
    r"""|(?P<escaped>\\{1,7}+["'])((?>(?:[^\\\n]++|(?!(?P=escaped))\\++.){0,99}))(?P=escaped))"""
)
# `&`, `;` and `,` belong to a password unless the next name follows.
_BARE = (
    r"""(?:\\*+["'])?(?![&;,])([^\s"'`\\]+?)"""
    r"""(?=[\s"'`\\]|[&;,][\w.-]{1,40}+[=:]|&&|<[/a-z]|\Z)"""
)
_DOT = r"(?:\??\.|::|->)"
_CALL = rf"[*&!@-]?(?:[A-Za-z_$][\w$]*+{_DOT}){{0,20}}[A-Za-z_$][\w$]*+!?(?:[(\[]|<(?!/))|[(\[{{]"
_REFERENCE = rf"[*&!@]?[A-Za-z_$][\w$]*+(?:{_DOT}[A-Za-z_][\w$]*+){{1,20}}!?"
_IDENTIFIER = r"[*&]?(?:\w{0,80}_[A-Za-z_]{1,40}\d?|[A-Za-z][a-z]*+(?:[A-Z][a-z]++){1,9}|[A-Z]+)"
_OPAQUE = r"(?!\d+\Z|#[0-9a-fA-F]{6}\Z|\w+://|~?/\w+/)\S{6,}"
_SECRET_WORD = r"(?i)pass(?:word|wd|phrase)|pwd|secret|token|key"
# What follows these is part of a marker, a shell default or a URL's user.
_NOT_A_NAME = r"(?:\[redacted:(?:\w+\])?|\$\{|://)\Z"
_LINE_START = r"(?:\A|\n|\\n)(?:[ \t]*\d+[→\t:])?(?P<indent>[ \t]*)(?:[-+] ?)?[\"']?\Z"
_LINE_END = r"[ \t]*+(?:\Z|[\r\n#]|\\[rn])"
_PATHS_AND_SYNTAX = ("/", "./", "../", "~/", "|", ">", "=", "[", ":")
_PLAIN = """
    str string bytes int bool boolean number any object text optional required char varchar await
    new not lambda function self this yes no on off read write inherit auto empty unset hidden
    option options flag argument parameter to is and or for if in the a with as was will instead
    value pass password passwd passphrase pwd pw secret token key apikey
"""
_PLAIN_WORDS = frozenset(_PLAIN.split())


def assigned(word: str) -> Callable[[str], Iterator[Span]]:
    """A finder of the values that are given to names which end in `word`."""
    gap = rf"{_SEPARATOR}[ \t]{{0,40}}+| (?=[^\s-])"
    pattern = f"{word}{_ENDINGS.get(word, '')}(?P<gap>{gap})"

    def find(text: str) -> Iterator[Span]:
        lowered = text.encode("ascii", "replace").lower().decode()
        search = compiled(pattern).search
        position = 0
        while match := search(lowered, position):
            position = match.end()
            name_end = match.start("gap")
            before = text[max(name_end - MAX_NAME_CHARS, 0) : name_end]
            if not match["sign"] and "--" not in before[-30:]:
                continue
            spelling = before[len(before.rstrip(_NAME_CHARS)) :]
            if not (match["sign"] or spelling.startswith("--")) or not (name := _name(spelling)):
                continue
            if compiled(_NOT_A_NAME).search(before.removesuffix(spelling)):
                continue
            start, end, is_secret = _value(text, match, spelling, name)
            if is_secret:
                yield start, end, name.kind
            # Skipping a rejected value too keeps the time linear.
            position = max(position, end)

    return find


def stored_under(key: str, text: str) -> Iterator[Span]:
    name = _name(key[-MAX_NAME_CHARS:])
    if name and _is_secret_literal(text, name):
        yield 0, len(text), name.kind


@lru_cache(maxsize=4096)
def _name(spelling: str) -> Name | None:
    if not any(word in spelling.lower() for word in WORDS):
        return None
    if spelling.endswith(("OLDPWD", "NOPASSWD")) or spelling == "PWD":
        return None
    snake = compiled(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]").sub("_", spelling).lower().lstrip("_")
    return next((name for end, name in _NAMES if compiled(f"(?:{end})$").search(snake)), None)


def _value(text: str, match: re.Match[str], spelling: str, name: Name) -> tuple[int, int, bool]:
    """Where the value after `match` is, and whether it is a secret."""
    position = match.end()
    if quoted := compiled(_QUOTED).match(text, position):
        start, end = quoted.span(quoted.lastindex or 0)
        # In `input("Password: ")` the quote closes a string.
        if compiled(r"\s|[),;\]}+]+(?:\s|\Z)|\.\w+\(").match(text[start:end]):
            return position, position, False
        return start, end, _is_secret_literal(text[start:end], name)
    is_variable = match["gap"] == "=" and spelling.isupper()
    call = compiled(_CALL).match(text, position)
    if call and not (is_variable and looks_random(call[0])):
        return position, position, False
    if not (bare := compiled(_BARE).match(text, position)):
        return position, position, False
    start = bare.start(1)
    value = bare[1].rstrip(",;.:]}" if "(" in bare[1] else ",;.:]})")
    end = start + len(value)
    if is_variable and name.kind == "token":
        name = name._replace(needs="anything")
    if "[redacted:" in value or is_placeholder(bare[1]) or not _is_secret_literal(value, name):
        return start, end, False
    if value.startswith(_PATHS_AND_SYNTAX) and not _is_long_random(value):
        return start, end, False
    if compiled(f"{_REFERENCE}|{_IDENTIFIER}").fullmatch(value) and (
        value.endswith(("Key", "_key")) or not looks_random(value)
    ):
        is_secret = is_variable and not (
            compiled(_SECRET_WORD).search(value) and (value.isupper() or "." in value)
        )
        return start, end, is_secret or _is_setting(text, match, spelling, value, end)
    if compiled(r"[A-Za-z-]+").fullmatch(value) and not looks_random(value):
        return start, end, is_variable or _is_setting(text, match, spelling, value, end)
    return start, end, True


def _is_setting(text: str, match: re.Match[str], spelling: str, value: str, end: int) -> bool:
    """Whether a plain word is the secret itself, not a variable, a type or a sentence's start."""
    if value.isupper() or "." in value or value.startswith(("_", "*", "&")):
        return False
    is_one_word = value.replace("-", "").isalpha() and value[1:].islower()
    is_type = value[0].isupper() and compiled(_SECRET_WORD).search(value)
    if not is_one_word and (is_type or _name(value[-MAX_NAME_CHARS:])):
        return False
    if match["gap"] in ("=", " ", ">"):
        return not text.startswith((",", ")"), end)
    start = match.start("gap") - len(spelling)
    line = compiled(_LINE_START).search(text[max(start - 80, 0) : start].rstrip(_NAME_CHARS + "."))
    if not line or not compiled(_LINE_END).match(text, end):
        return False
    return match["sign"] == ":" or (is_one_word and not line["indent"])


def _is_secret_literal(value: str, name: Name) -> bool:
    if name.needs == "long_random":
        return _is_long_random(value)
    if len(value) < 3 or is_placeholder(value):
        return False
    if name.needs == "random":
        return bool(compiled(_OPAQUE).fullmatch(value)) and (
            looks_random(value)
            or (name.kind == "password" and any(map(str.isdigit, value)))
            or (len(value) >= 20 and value.isalpha() and value.islower())
        )
    # A label, a message or the name of a variable speaks of a secret without being one.
    is_label = compiled(r"[A-Z][a-z]* \D+|[A-Z]+(?:_[A-Z]+){1,9}").fullmatch(value)
    if is_label and compiled(_SECRET_WORD).search(value):
        return False
    may_have_spaces = name.kind in ("password", "secret")
    return value.lower() not in _PLAIN_WORDS and (may_have_spaces or " " not in value)


def _is_long_random(value: str) -> bool:
    """Mixed case keeps out hashes and UUIDs, which are what most keys are."""
    return (
        len(value) >= 20
        and not (value.islower() or value.isupper())
        and bool(compiled(r"[\w+/-]+=*").fullmatch(value))
        and looks_random(value)
        and value.count("_") + value.count("-") + value.count("/") <= len(value) // 10
    )
