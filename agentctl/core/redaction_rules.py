"""The table of secret shapes. Where two rules find the same secret, the earlier one names it.

Patterns open with a literal, which `re` finds fast, and look behind it for their left boundary.
None may rescan a long run from each start inside it: time stays linear in the text.
Groups are never possessive, because Python before 3.11.5 matches those wrongly.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentctl.core.redaction_names import WORDS, assigned
from agentctl.core.redaction_values import (
    Span,
    compiled,
    is_placeholder,
    looks_random,
    private_keys,
)

HEADER_KEYS = frozenset(("authorization", "proxy-authorization", "cookie", "set-cookie"))

_URLSAFE = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
_HEADER_GAP = r"""[\\"'\]]{0,5}+[ \t]{0,8}+(?:=>|[:=,])[ \t]{0,8}+[\\"']{0,4}+"""
_USER_AND_PASSWORD = (
    r"""(?:\\*+"[^\s:"]*+:(?P<double>[^"\\\n]++)|'[^\s:']*+:(?P<single>[^'\n]++)"""
    r"""|[^\s:"']*+:(?P<bare>[^\s"'`\\]++))"""
)


class Rule(NamedTuple):
    # Lower-case words, split by `|`. The rule runs only on a text that holds one, in any case.
    triggers: str
    find: Callable[[str], Iterator[Span]]


def _shape(
    kind: str,
    triggers: str,
    pattern: str,
    accept: Callable[[str], object] = bool,
    *,
    fold: bool = False,
) -> Rule:
    """The secret is the pattern's last group, else its whole match."""

    def find(text: str) -> Iterator[Span]:
        # Not `text.lower()`, which can change the length, nor IGNORECASE, which is far slower.
        searched = text.encode("ascii", "replace").lower().decode() if fold else text
        for match in compiled(pattern).finditer(searched):
            start, end = match.span(match.lastindex or 0)
            if accept(text[start:end]) and not is_placeholder(text[start:end]):
                yield start, end, kind

    return Rule(triggers, find)


def _word(prefix: str, inside: str = _ALNUM) -> str:
    """`prefix` where it starts a word, which it also does after `\\n`, `%3D` or a colour code."""
    return (
        rf"{prefix}(?:(?<!{inside}{prefix})|(?<=\\[nrt]{prefix})|(?<=%\w\w{prefix})"
        rf"|(?<=[\[;]\dm{prefix})|(?<=[\[;]\d\dm{prefix}))"
    )


def _token(
    kind: str, prefixes: str, body: str, accept: Callable[[str], object] = bool
) -> list[Rule]:
    return [
        _shape(kind, prefix.lower(), _word(prefix.replace(".", r"\.")) + body, accept)
        for prefix in prefixes.split()
    ]


def _is_basic_login(value: str) -> bool:
    from binascii import a2b_base64

    try:
        login = a2b_base64(value + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_not_a_word(value: str) -> bool:
    return not compiled(r"[A-Za-z][a-z]{0,15}|[A-Z_]+|[a-z]+(?:[_.-][a-z]+)+").fullmatch(value)


def _is_cookie(value: str) -> bool:
    return "[redacted:" not in value or any(
        "[redacted:" not in pair for pair in value.split(";") if "=" in pair
    )


RULES: tuple[Rule, ...] = (
    Rule("private key", private_keys),
    *_token("private_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    # A whole PEM file in base64, as in a kubeconfig.
    _shape(
        "private_key",
        "ls0tls1crudjti",
        r"LS0tLS1CRUdJTiB(?:QUkl|SU0EgUFJ|FQyBQUk|PUEVO)[A-Za-z0-9+/]{20,}=*",
    ),
    *_token("anthropic_key", "sk-ant-", _URLSAFE + "{16,}"),
    *_token("openrouter_key", "sk-or-", _URLSAFE + "{20,}"),
    *_token("openai_key", "sk-proj- sk-svcacct- sk-admin-", _URLSAFE + "{16,}"),
    *_token("openai_key", "sk-", _ALNUM + "{20}" + _URLSAFE + "*"),
    *_token("api_key", "sk-", _URLSAFE + "{20,}", looks_random),
    *_token("aws_key_id", "AKIA ASIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    # With no name, a secret key is known only by the id that it follows, as in AWS's CSV file.
    _shape("aws_secret", "akia", r"""AKIA[A-Z0-9]{16}[\s,:"']{1,8}([A-Za-z0-9+/]{40})(?![\w+/])"""),
    *_token("google_key", "AIza", _URLSAFE + "{30,}"),
    *_token("google_key", "GOCSPX-", _URLSAFE + "{20,}"),
    *_token("google_token", "ya29.", r"(?:[a-z]\.)?" + _URLSAFE + "{20,}"),
    *_token("stripe_key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALNUM + "{16,}"),
    *_token("huggingface_token", "hf_", _ALNUM + "{30,}"),
    *_token("groq_key", "gsk_", _ALNUM + "{30,}"),
    *_token("xai_key", "xai-", _ALNUM + "{30,}"),
    *_token("sendgrid_key", "SG.", rf"{_URLSAFE}{{16,32}}\.{_URLSAFE}{{30,}}"),
    *_token("api_key", "pplx- dop_v1_ shpat_ lin_api_ ntn_ sbp_", _ALNUM + "{32,}"),
    *_token("api_key", "nvapi- tskey- hvs.", _URLSAFE + "{24,}", looks_random),
    *_token("github_token", "ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM + "{20,}"),
    *_token("github_token", "github_pat_", "[A-Za-z0-9_]{22,}"),
    *_token("gitlab_token", "glpat- glrt- gldt- glptt-", _URLSAFE + r"{20,}(?:\.\w\w\.\w{9})?"),
    *_token("slack_token", "xox", r"(?:e\.xox)?[abceprs]-\d[A-Za-z0-9-]{9,}"),
    *_token("slack_token", "xapp-", r"\d-[A-Za-z0-9-]{10,}"),
    *_token("npm_token", "npm_", _ALNUM + "{30,}"),
    *_token("pypi_token", "pypi-Ag", _URLSAFE + "{30,}"),
    _shape("slack_webhook", "hooks.slack.com/", r"hooks\.slack\.com/[a-z]+/([A-Za-z0-9/]{20,})"),
    _shape("webhook", "/api/webhooks/", rf"/api/webhooks/\d{{15,22}}/({_URLSAFE}{{40,}})"),
    _shape(
        "jwt",
        "eyj",
        _word("eyJ", _URLSAFE) + rf"{_URLSAFE}{{8,}}+(?:\.{_URLSAFE}*+){{1,3}}\.{_URLSAFE}{{4,}}",
    ),
    _shape(
        "azure_key",
        "accountkey=|sharedaccesskey=",
        r"(?:account|sharedaccess)key=([a-z0-9+/]{20,}=*)",
        fold=True,
    ),
    _shape("azure_sas", "sig=", r"sig=(?<![A-Za-z_]sig=)([A-Za-z0-9%+/]{30,}=*)"),
    _shape("url_signature", "-signature=", r"-signature=([0-9a-f]{32,})", fold=True),
    _shape(
        "authorization",
        "authorization",
        rf"authorization{_HEADER_GAP}(?:bearer|basic|token|bot|api-?key) ++([\w.~+/:|-]*[\w+/]=*)",
        _is_not_a_word,
        fold=True,
    ),
    _shape(
        "authorization", "bearer ", r"bearer ++([\w.~+/-]{15,}[\w+/]=*)", looks_random, fold=True
    ),
    _shape("authorization", "basic ", r"Basic ([A-Za-z0-9+/]{8,}=*)", _is_basic_login),
    _shape(
        "cookie",
        "cookie",
        r"""cookie(?:[\\"']{0,4}+:| (?=[\\"']))[ \t]{0,8}+[\\"']{0,4}+"""
        r"""([\w.-]++=[^\s;"'`\\]++(?:; ?[\w.-]++=[^\s;"'`\\]*+){0,200})""",
        _is_cookie,
        fold=True,
    ),
    # The password runs to the last `@`. A port with an `@` in its path is no password.
    _shape(
        "url_password",
        "://",
        r"""://[^\s:/"'<>\[\\]*+:(?!\d{1,5}[?#,/])([^\s/"<>\\]+|[\w+][\w+/=]{1,99}+(?<!/))"""
        r"@(?=[\w\[$<{/%])",
    ),
    _shape(
        "password",
        "password '|identified by '",
        r"(?:PASSWORD|with password|IDENTIFIED BY|identified by) '([^'\n]++)'",
    ),
    _shape(
        "password",
        "curl ",
        rf"curl (?:(?!curl )[^\n|;]|(?<=\\)\n){{0,2000}}?(?<= )"
        rf"(?:-[a-zA-Z]{{0,4}}u ?|--(?:proxy-)?user[ =]){_USER_AND_PASSWORD}",
    ),
    _shape(
        "password",
        "mysql|mariadb|sshpass|docker login",
        r"""(?:(?:mysql|mariadb)[a-z-]{0,8} (?:(?!mysql|mariadb)[^\n|;&]){0,200}?(?<= )-p"""
        r"""|sshpass -p ?|docker login (?:(?!docker)[^\n|;&]){0,200}?(?<= )-p )"""
        r"""(?:'([^'\n]++)'|"([^"\n]++)"|(?!\d+:\d)([^\s"'`\\]++))""",
    ),
    *(Rule(word, assigned(word)) for word in WORDS),
)
