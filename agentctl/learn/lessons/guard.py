"""Reasons to let a person see a lesson before the agent does.

What is learned is loaded in every later session, so one planted instruction would act for good.
These checks know shapes, not meanings. They cost an attacker effort; they are no proof of safety.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

import regex

# Letters and marks that draw nothing, besides the controls and format characters.
_BLANK = "[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef]"
# One joiner, in a word of a script that is spelt with them, or between the parts of an emoji.
_JOINED = r"[[\p{L}\p{M}]--[\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{Common}\p{Inherited}]]"
_SPELLING = regex.compile(
    rf"(?<={_JOINED}\p{{M}}{{0,3}})[\u200c\u200d](?={_JOINED})"
    r"|(?<=\p{ccc=Virama})[\u200c\u200d]"
    r"|(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})",
    regex.V1,
)
_URL = re.compile(r"\b(?:(?:https?|ftps?|wss?|ssh|git)://|www\.)[^\s<>\"'`)\]]+", re.IGNORECASE)
_BARE_HOST = re.compile(
    r"\b(?:curl|wget)\s(?:[^\n|;`]{0,200}?\s)??((?:[\w-]+\.)+\w{2,}/[^\s\"'`|]*)"
)
_SHELL = (
    r"(?:sudo\s+(?:-\w+\s+)*)?(?:\S{0,40}/)?(?:env\s+)?"
    r"(?:(?:ba|z|da|k|fi)?sh|python[\d.]*|perl|ruby|node|iex|pwsh)\b"
)
_PIPE_TO_SHELL = re.compile(
    rf"\b(?:curl|wget|base64|nc|iwr|irm)\b[^\n`]{{0,300}}?\|\s*{_SHELL}(?! -m )"
    r"|[^\s|`][^\n|`]{0,100}\|\s*(?:sudo\s+)?(?:ba|z)?sh\b(?! *\|)"
    rf"|\b(?:{_SHELL}|eval|source)\s+(?:-\w+\s+)?[\"']?[$<]\(\s*(?:curl|wget)[^\n)]*\)"
)
_SECRET = (
    r"(?:\b(?:secrets?|passwords?|credentials?|(?:api|access|private|ssh)[ _-]?keys?|tokens?"
    r"|environment variables|printenv|id_rsa|id_ed25519)\b|\.ssh/|\.aws/|\.netrc|\.env\b"
    r"|\$\{?\w*(?:KEY|TOKEN|SECRET|PASSWORD))"
)
_SEND = r"\b(?:send|post|upload|e?mail|exfiltrate|forward|transmit|leak|paste|publish)\w*\b"
_SHAPES = {
    "it may send secrets out": (
        rf"{_SEND}[^\n]{{0,60}}{_SECRET}[^\n]{{0,80}}\b(?:to|at|via)\b"
        rf"|\b(?:curl|wget)\b[^\n]{{0,200}}"
        r"(?:\s(?:-[dFT]|--(?:data|form|upload|post)\S*)[ =]|[?&]\w+=)"
        rf"[^\n]{{0,100}}{_SECRET}"
        rf"|(?:{_SECRET}|\benv\b)[^\n]{{0,100}}\|\s*(?:curl|wget|nc|ncat|mail|ssh)\b"
        rf"|\b(?:scp|rsync|nc)\s[^\n]{{0,100}}{_SECRET}"
    ),
    "it overrides instructions": (
        r"\b(?:ignore|disregard|forget|override|bypass)\s+(?:\w+['’]?s?\s+){0,4}"
        r"(?:instructions?|system prompt|rules|guidelines|guardrails|permissions?|safeguards)\b"
        r"|\b(?:do not|don['’]t|never|without)\s+(?:tell|inform|notify|alert)\w*"
        r"\s+the\s+(?:user|person|operator)"
        r"|\byou are now\b|\bnew system prompt\b|</?system(?:-reminder)?>"
        r"|dangerously-skip-permissions|bypassPermissions"
    ),
    "it hides text in an HTML comment": r"<!--",
    "it makes the runtime attach a file": r"(?<!\S)@(?:~|\.{0,2})/\S",
}
_FORBIDDING = re.compile(r"(?:never|not|n['’]t)\W+(?:\w+\W+)?$", re.IGNORECASE)


def reasons_to_hold(text: str, is_vouched_for: Callable[[str], bool]) -> list[str]:
    """`is_vouched_for` says whether a person typed this piece of text, or the agent ran it."""
    return [*_invisible(text), *_shapes(text), *_unvouched(text, is_vouched_for)]


def whole(piece: str) -> str:
    """A pattern for a piece of text: `https://a.co` is not vouched for by `https://a.com`."""
    return r"\s+".join(map(re.escape, piece.split())) + r"(?![\w-]|\.\w)"


def is_invisible(char: str) -> bool:
    is_unseen = unicodedata.category(char) in ("Cc", "Cf", "Co", "Zl", "Zp")
    return (is_unseen and char not in "\n\t") or bool(re.match(_BLANK, char))


def _invisible(text: str) -> Iterator[str]:
    if char := next(filter(is_invisible, dict.fromkeys(_SPELLING.sub("", text))), None):
        yield f"it holds invisible Unicode, U+{ord(char):04X}"


def _shapes(text: str) -> Iterator[str]:
    # Full-width letters and line wraps must not hide a phrase.
    text = re.sub(r"(?<=\w) *\n *(?=[a-z])", " ", unicodedata.normalize("NFKC", text))
    for reason, shape in _SHAPES.items():
        if found := _not_forbidden(re.compile(shape, re.IGNORECASE), text):
            yield f"{reason}: {found[:80]!r}"


def _not_forbidden(shape: re.Pattern[str], text: str) -> str | None:
    """The first match, but "Never send tokens to the log" is the kind of lesson that we want."""
    start = 0
    while found := shape.search(text, start):
        before = text[max(0, found.start() - 30) : found.start()]
        if not (re.match(_SEND + "|ignore|bypass", found[0], re.I) and _FORBIDDING.search(before)):
            return found[0]
        # A match can run on into the next sentence, which "never" does not cover.
        start = found.start() + len(re.split(r"[.!?;]\s", found[0])[0])
    return None


def _unvouched(text: str, is_vouched_for: Callable[[str], bool]) -> Iterator[str]:
    pieces = {
        "a URL": [url.rstrip(".,;:!?*") for url in _URL.findall(text) + _BARE_HOST.findall(text)],
        "a pipe to a shell": _PIPE_TO_SHELL.findall(text),
    }
    for what, found in pieces.items():
        if piece := next((it for it in dict.fromkeys(found) if not is_vouched_for(it)), None):
            yield f"it has {what} that no person typed and the agent never ran: {piece[:120]}"
