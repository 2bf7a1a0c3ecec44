"""Secrets that are assigned to a name: in settings, options, query strings and JSON.

Source code assigns to the same names, so each value is weighed against how sure its name is.
"""

import re
from collections.abc import Callable, Iterator

from agentctl.core.redaction_names import (
    COPY,
    MAX_NAME_CHARS,
    NAME_CHARS,
    SECRET_WORD,
    WORDS,
    Name,
    is_long_random,
    is_secret_literal,
    is_unmistakable,
    name_of,
)
from agentctl.core.redaction_values import Span, compiled, folded, is_placeholder, looks_random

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
_DOT = r"(?:\??\.#?|::|->)"
_CALL = rf"[*&!@-]?(?:[A-Za-z_$][\w$]*+{_DOT}){{0,20}}[A-Za-z_$][\w$]*+!?(?:[(\[]|<(?!/))|[(\[{{]"
_REFERENCE = rf"[*&!@]?[A-Za-z_$][\w$]*+(?:{_DOT}[A-Za-z_][\w$]*+){{1,20}}!?"
_IDENTIFIER = r"[*&!]?(?:\w{0,80}_[A-Za-z_]{1,40}\d?|[A-Za-z][a-z]*+(?:[A-Z][a-z]++){1,9}|[A-Z]+)"
# What follows these is part of a marker, a shell default or a URL's user.
_NOT_A_NAME = r"(?:\[redacted:(?:\w+\])?|\$\{|://)\Z"
# A test's verdict, and a file's name before a line's number.
_NOT_AN_ASSIGNMENT = r"(?<![\w-])PASS: |/[\w-]++:\d++[:-]"
_LINE_START = r"(?:\A|\n|\\n)(?:[ \t]*\d+[→\t:])?(?P<indent>[ \t]*)(?:[-+] ?)?[\"']?\Z"
_LINE_END = r"[ \t]*+(?:\Z|[\r\n#]|\\[rn])"
_PATHS_AND_SYNTAX = ("/", "./", "../", "~/", "|", ">", "=", "[", ":")
# What else ties a name to a value: a table, a sentence, a call, a default, the next line.
_NEAR = (
    r"""(?:\\*+["'`*]{0,2}+(?:(?:, ?|\()(?=\\*+["'])"""
    r"""|\]? ?(?:\|\|?|\?\?) ?|:-|%3d|[\]]? ?[:=]\*{0,2} ?| is:? )"""
    r"""|(?:: [>|]-?| \\)?\r?\n[ \t]{1,40}+(?:- )?|[ \t]{1,40}+(?:[|│] {1,40}+)?)\\*+["'`{]?"""
    r"""(?P<value>[\w+/][\w+/.~!#%*^@$-]{SHORTEST,999}+=*+)(?![(\[:]\S|\w)"""
)


def assigned(word: str) -> Callable[[str], Iterator[Span]]:
    """A finder of the values that are given to names which hold `word`."""
    gap = rf"{_SEPARATOR}[ \t]{{0,40}}+| (?=[^\s-])"
    pattern = f"{word}{WORDS[word]}{COPY}{{0,2}}(?P<gap>{gap})"
    shortest = 16 if word in ("key", "token", "secret", "auth", "_pat") else 8
    nearby = rf"{word}[\w.-]{{0,30}}+(?P<gap>){_NEAR.replace('SHORTEST', str(shortest - 1))}"

    def find(text: str) -> Iterator[Span]:
        lowered = folded(text)
        for near in compiled(nearby).finditer(lowered):
            yield from _near(text, near)
        search = compiled(pattern).search
        position = 0
        while match := search(lowered, position):
            position = match.end()
            name_end = match.start("gap")
            before = text[max(name_end - MAX_NAME_CHARS, 0) : name_end]
            if not match["sign"] and "--" not in before[-30:]:
                continue
            spelling = before[len(before.rstrip(NAME_CHARS)) :]
            if not (match["sign"] or spelling.startswith("--")) or not (name := name_of(spelling)):
                continue
            if compiled(_NOT_A_NAME).search(before.removesuffix(spelling)):
                continue
            at = name_end - len(spelling)
            if compiled(_NOT_AN_ASSIGNMENT).match(text, at - text.endswith("/", 0, at)):
                continue
            # After `=`, even a plain `key` is no field of a record.
            spelling += "_" * (spelling.lower() == "key" and match["sign"] != ":")
            start, end, is_secret = _value(text, match, spelling, name)
            if is_secret:
                yield start, end, name.kind
            # Skipping a rejected value too keeps the time linear.
            position = max(position, end)

    return find


def _near(text: str, match: re.Match[str]) -> Iterator[Span]:
    start, name_end = match.start("value"), match.start("gap")
    value = text[start : match.end("value")].rstrip(".")
    if value[1:].islower() and not compiled(r"\d").search(value):
        return
    before = text[max(match.start() - MAX_NAME_CHARS, 0) : match.start()]
    lead = before.rstrip(NAME_CHARS)
    spelling = before[len(lead) :] + text[match.start() : name_end]
    if lead.lower().endswith(("api ", "access ", "secret ", "license ")):
        spelling = f"{lead.split()[-1]} {spelling}"
    # The shell's `PWD` is a path, which no rule here takes for a secret.
    name = name_of("pwd" if spelling == "PWD" else spelling[-MAX_NAME_CHARS:])
    if not name or spelling.lower() == "pass" or lead.endswith(("[redacted:", "://")):
        return
    if name.needs == "long_random":
        is_secret = is_secret_literal(value, name, spelling)
    else:
        is_secret = is_unmistakable(value, name) and not compiled(_REFERENCE).fullmatch(value)
    if is_secret:
        yield start, start + len(value), name.kind


def _value(text: str, match: re.Match[str], spelling: str, name: Name) -> tuple[int, int, bool]:
    """Where the value after `match` is, and whether it is a secret."""
    position = match.end()
    if quoted := compiled(_QUOTED).match(text, position):
        start, end = quoted.span(quoted.lastindex or 0)
        # In `input("Password: ")` the quote closes a string.
        if compiled(r"\s|[),;\]}+]+(?:\s|\Z)|\.\w+\(").match(text[start:end]):
            return position, position, False
        return start, end, is_secret_literal(text[start:end], name, spelling)
    is_variable = match["gap"] == "=" and spelling.isupper()
    call = compiled(_CALL).match(text, position)
    if call and not (is_variable and looks_random(call[0])):
        return position, position, False
    if not (bare := compiled(_BARE).match(text, position)):
        return position, position, False
    start = bare.start(1)
    value = bare[1].rstrip(",;.:]}" if "(" in bare[1] else ",;.:]})")
    end = start + len(value)
    if is_variable and name == Name("token", "random"):
        name = name._replace(needs="anything")
    if (
        "[redacted:" in value
        or is_placeholder(bare[1])
        or not is_secret_literal(value, name, spelling)
    ):
        return start, end, False
    if value.startswith(_PATHS_AND_SYNTAX) and not is_long_random(value):
        return start, end, False
    if match["gap"] != "=" and compiled(r"\w+(?:Token|Key)").fullmatch(value):
        return start, end, False
    if compiled(f"{_REFERENCE}|{_IDENTIFIER}").fullmatch(value) and (
        value.endswith(("Key", "_key", "Password", "Token", "Secret")) or not looks_random(value)
    ):
        is_secret = is_variable and not (
            compiled(SECRET_WORD).search(value) and (value.isupper() or "." in value)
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
    is_type = value[0].isupper() and compiled(SECRET_WORD).search(value)
    is_name = compiled(r"(?i)(?:pass\w{0,6}|pwd?|secret|token|key|auth|credentials?)\Z").search(
        value
    )
    if not is_one_word and (is_type or is_name):
        return False
    if match["gap"] in ("=", " ", ">"):
        return not text.startswith((",", ")"), end)
    start = match.start("gap") - len(spelling)
    line = compiled(_LINE_START).search(text[max(start - 80, 0) : start].rstrip(NAME_CHARS + "."))
    if not line or not compiled(_LINE_END).match(text, end):
        return False
    return match["sign"] == ":" or (is_one_word and not line["indent"])
