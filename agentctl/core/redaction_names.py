"""Which names say that their value is a secret, and how sure each one is."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from agentctl.core.redaction_values import (
    Span,
    compiled,
    is_gibberish,
    is_ordinary,
    is_placeholder,
    looks_random,
)

MAX_NAME_CHARS = 80
NAME_CHARS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
# Every such name holds one of these words. With each is what may complete it.
WORDS = {
    "pass": r"(?:_?(?:word|wd|phrase|code))?",
    "pw": "d?",
    "psw": "d?",
    "psk": "",
    "secret": "",
    "token": "",
    "key": "(?:_base|-data)?",
    "auth": "(?:orization)?",
    "cred": "(?:ential)?s?",
    **dict.fromkeys(("_pat", "_tok", "_sk", "_pin", "_salt", "_pepper", "appid"), ""),
}
# Suffixes that say which copy of a secret it is, and leave its name as sure as it was.
COPY = (
    r"(?:_?v?\d{1,2}|[_.-]?(?:prod(?:uction)?|stag(?:e|ing)|dev|test|qa|live|local|old|new|admin"
    r"|root|backup|value|plain|confirm(?:ation)?))"
)
SECRET_WORD = r"(?i)pass(?:word|wd|phrase)|pwd|secret|token|key"


class Name(NamedTuple):
    kind: str
    # What it takes for a value under this name to be a secret.
    needs: Literal["anything", "random", "gibberish", "long_random"]


# Each is matched against the end of a name in snake case; the first that fits decides.
_NAMES = (
    (r"(?:^|_)(?:has|is|no|use|ask|show|hide|need|needs|requires?)_(?:api_)?[a-z]+", None),
    (r"(?:page|next|continuation|sync|cancel|cancellation|idempotency)_?token", None),
    (r"(?:^|_)(?:bos|eos|pad|unk|sep|cls|mask|max|per)_?token", None),
    (r"(?:public|pub|cache|idempotency|primary|foreign|sort|partition)_?key", None),
    (r"(?:^|_)(?:object|row|dedupe?|group|routing|hash|lookup|gpg|host|s3|websocket)_?key", None),
    (r"pass_?(?:word|wd|phrase|code)(?:_?\d)?", Name("password", "anything")),
    (
        r"(?:^|_)(?:db|pg|ssh|smtp|s?ftp|e?mail|mysql|redis|rabbitmq|admin|root|user|default"
        r"|auth|proxy|ldap|database|postgres|store|key|bind)_?(?:pass|pwd?|pswd?)|requirepass",
        Name("password", "anything"),
    ),
    (r"(?:^|_)(?:pass|pwd?|pswd?|psk)", Name("password", "random")),
    (r"_(?:creds|pin)|(?:basic|redis|cli|http|proxy)_auth", Name("password", "random")),
    (r"_(?:pat|tok)", Name("token", "long_random")),
    (r"_(?:sk|salt|pepper)|_key_data", Name("secret", "long_random")),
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
    (r"(?:^|_)key|^appid", Name("api_key", "long_random")),
)
# After a secret's name, these speak of the secret without being it.
_ABOUT = (
    r"(?:^|_)(?:ids?|names?|file|path|dir|ur[li]|arn|ref|hash|sha\d*|md5|digest|checksum|type|alias"
    r"|fingerprint|thumbprint|version|prefix|regexp?|re|pattern|chars|alphabet|field|header|endpoint"
    r"|commit|rev|uuid|pub|public|algorithm|format|mode|method|user|username|nonce|error)(?:_|$)"
)
_OPAQUE = r"(?!\d+\Z|#[0-9a-fA-F]{6}\Z|\w+://|~?/\w+/)\S{6,}"
# A label, a message or the name of a variable speaks of a secret without being one.
_LABEL = r"[A-Z][a-z]* \D+|[A-Z]+(?:_[A-Z]+){1,9}"
_PLAIN = """
    str string bytes int bool boolean number any object text optional required char varchar await
    new not lambda function self this yes no on off read write inherit auto empty unset hidden
    option options flag argument parameter to is and or for if in the a with as was will instead
    requires does must first value pass password passwd passphrase pwd pw secret token key apikey
"""
_PLAIN_WORDS = frozenset(_PLAIN.split())


def stored_under(key: str, text: str) -> Iterator[Span]:
    name = name_of(key[-MAX_NAME_CHARS:])
    if name and is_secret_literal(text, name, key):
        yield 0, len(text), name.kind


@lru_cache(maxsize=4096)
def name_of(spelling: str) -> Name | None:
    lowered = spelling.lower()
    if not any(word in lowered for word in WORDS):
        return None
    if spelling.endswith(("OLDPWD", "NOPASSWD")) or spelling == "PWD":
        return None
    snake = compiled(r"(?<=[a-z0-9])(?=[A-Z])|[-. /#]").sub("_", spelling).lower().lstrip("_")
    stem = compiled(f"{COPY}{{1,2}}$").sub("", snake)
    if found := compiled(_any_name()).match(stem):
        return _NAMES[(found.lastindex or 0) - 1][1]
    # With any other suffix it may as well be a setting, so the value has to speak for itself.
    while "_" in stem:
        stem, _, suffix = stem.rpartition("_")
        if compiled(_ABOUT).search(suffix):
            break
        if found := compiled(_any_name()).match(stem):
            name = _NAMES[(found.lastindex or 0) - 1][1]
            is_sure = name and name.needs == "anything"
            return name and name._replace(needs="gibberish" if is_sure else "long_random")
    return None


@lru_cache
def _any_name() -> str:
    return "|".join(f".*({end})$" for end, _ in _NAMES)


def is_secret_literal(value: str, name: Name, spelling: str) -> bool:
    if name.needs == "long_random":
        return is_long_random(value) or _is_hex_key(value, spelling)
    if len(value) < 3 or is_placeholder(value) or is_ordinary(value):
        return False
    if name.needs == "gibberish":
        return is_unmistakable(value, name)
    if name.needs == "random":
        if spelling.endswith("_PIN"):
            return value.isdigit() and len(value) >= 4
        return bool(compiled(_OPAQUE).fullmatch(value)) and (
            looks_random(value)
            or (name.kind == "password" and any(map(str.isdigit, value)))
            or (len(value) >= 20 and value.isalpha() and value.islower())
        )
    if compiled(_LABEL).fullmatch(value) and compiled(SECRET_WORD).search(value):
        return False
    # A constant that spells its own name: `RESET_PASSWORD = "reset-password"`.
    if len(own := _letters(value)) > 5 and _letters(spelling).endswith(own):
        return False
    may_have_spaces = name.kind in ("password", "secret")
    return value.lower() not in _PLAIN_WORDS and (may_have_spaces or " " not in value)


def _letters(text: str) -> str:
    return text.lower().replace("_", "").replace("-", "").replace(" ", "")


def is_unmistakable(value: str, name: Name) -> bool:
    """Whether it is a secret even where only its nearness ties it to the name."""
    if is_placeholder(value) or is_ordinary(value) or compiled(r"[][(){}<>\\]").search(value):
        return False
    if name.kind == "password":
        return is_gibberish(value) or bool(compiled(r"[A-Z]?[a-z]{5,}\d{2,4}!?").fullmatch(value))
    return len(value) >= 16 and is_gibberish(value)


def is_long_random(value: str) -> bool:
    """Mixed case keeps out hashes and UUIDs, which are what most keys are."""
    return (
        len(value) >= 20
        and not (value.islower() or value.isupper())
        and bool(compiled(r"[\w+/-]+=*").fullmatch(value))
        and is_gibberish(value)
        and value.count("_") + value.count("-") + value.count("/") <= len(value) // 6
    )


def _is_hex_key(value: str, spelling: str) -> bool:
    """A hash or a UUID looks the same, so the name must say more than `key`."""
    if len(value) < 32 or spelling.lower() == "key":
        return False
    form = r"[A-Za-z0-9-]+" if spelling.isupper() else r"(?:0x)?[0-9a-fA-F]+"
    return bool(compiled(form).fullmatch(value)) and is_gibberish(value)
