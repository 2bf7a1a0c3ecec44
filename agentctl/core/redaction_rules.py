"""The table of secret shapes. Where two rules find the same secret, the earlier one names it.

Its patterns keep to the rules in `redaction_tokens.py`.
"""

from collections.abc import Iterator

from agentctl.core.redaction_assignments import assigned
from agentctl.core.redaction_commands import PROGRAMS, passed_to
from agentctl.core.redaction_fields import VALUE_FIELDS, paired
from agentctl.core.redaction_names import WORDS
from agentctl.core.redaction_tokens import TOKENS, Rule, shape
from agentctl.core.redaction_values import (
    Span,
    compiled,
    is_gibberish,
    is_ordinary,
    is_placeholder,
    looks_random,
    private_keys,
)

HEADER_KEYS = frozenset(("authorization", "proxy-authorization", "cookie", "set-cookie"))

_HEADER_GAP = r"""[\\"'\]]{0,5}+[ \t]{0,8}+(?:=>|[:=,])[ \t]{0,8}+[\\"']{0,4}+"""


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


def _bare_logins(text: str) -> Iterator[Span]:
    """`user:password@host` with no scheme, as Go's and Snowflake's drivers take it."""
    login = compiled(r"""(?<![^\s"'`=(])[\w.-]++:(?!//)([^\s"'`]++)\Z""")
    position = 0
    for host in compiled(r"@(?:(?:tcp6?|unix)\(|\([\w.-]++:\d|[\w.-]{1,80}\.snowflakec)").finditer(
        text
    ):
        found = login.search(text, max(host.start() - 120, position), host.start())
        position = host.end()
        if found and not is_placeholder(found[1]):
            yield *found.span(1), "url_password"


RULES: tuple[Rule, ...] = (
    Rule("private key", private_keys),
    shape(
        "private_key",
        "private-lines:",
        r"Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]{20,}+\s?){1,99})(?<!\s)",
    ),
    *TOKENS,
    shape("slack_webhook", "hooks.slack.com/", r"hooks\.slack\.com/[a-z]+/([A-Za-z0-9/]{20,})"),
    shape("webhook", "/api/webhooks/", r"/api/webhooks/\d{15,22}/([\w-]{40,})"),
    shape(
        "azure_key",
        "accountkey=|sharedaccesskey=",
        r"(?:account|sharedaccess)key=([a-z0-9+/]{20,}=*)",
        fold=True,
    ),
    shape("azure_sas", "sig=", r"sig=(?<![A-Za-z_]sig=)([A-Za-z0-9%+/]{30,}=*)"),
    shape("url_signature", "-signature=", r"-signature=([0-9a-f]{32,})", fold=True),
    shape(
        "authorization",
        "authorization",
        rf"authorization{_HEADER_GAP}(?:bearer|basic|token|bot|api-?key) ++([\w.~+/:|-]*[\w+/]=*)",
        _is_not_a_word,
        fold=True,
    ),
    shape(
        "authorization", "bearer ", r"bearer ++([\w.~+/-]{15,}[\w+/]=*)", looks_random, fold=True
    ),
    # Any other scheme, or none. Its credentials must not read as the rest of a sentence.
    shape(
        "authorization",
        "authorization",
        rf"authorization{_HEADER_GAP}(?:[a-z][\w-]{{1,30}}+ )?"
        r"([\w.~+/:-]{8,}+=*+)(?![\w\"'(]\w|\()",
        lambda value: is_gibberish(value) and not is_ordinary(value),
        fold=True,
    ),
    shape(
        "authorization",
        "authorization",
        rf"authorization{_HEADER_GAP}[a-z][\w-]{{1,30}}+ "
        r"(?:[\w-]{1,40}+=[^\s,]{1,200}+, ?){0,12}?"
        r"""\w{0,9}(?:response|signature|token|mac|key)=\\*+"?([\w.~+/%-]{8,}+=*)""",
        fold=True,
    ),
    shape("authorization", "basic ", r"Basic ([A-Za-z0-9+/]{8,}=*)", _is_basic_login),
    shape(
        "cookie",
        "cookie",
        r"""cookie(?:[\\"']{0,4}+:| (?=[\\"']))[ \t]{0,8}+[\\"']{0,4}+"""
        r"""([\w.-]++=[^\s;"'`\\]++(?:; ?[\w.-]++=[^\s;"'`\\]*+){0,200})""",
        _is_cookie,
        fold=True,
    ),
    # The password runs to the last `@`. A port with an `@` in its path is no password.
    shape(
        "url_password",
        "://",
        r"""://[^\s:/"'<>\[\\]*+:(?!\d{1,5}[?#,/])([^\s/"<>\\]+|[\w+][\w+/=]{1,99}+(?<!/))"""
        r"@(?=[\w\[$<{/%])",
        lambda value: value.lower() not in ("pass", "passwd", "password", "pwd", "secret", "token"),
    ),
    shape(
        "url_password", "://", r"://(?<!ssh://)([\w-]{20,}+)(?::|:x-oauth-basic)?@\w", is_gibberish
    ),
    Rule("@tcp|@unix(|@(|.snowflakec", _bare_logins),
    shape(
        "url_password",
        "jdbc:oracle:|sqlplus ",
        r"""(?:jdbc:oracle:\w++:|sqlplus (?:-\w )?)\w++/([^\s@"']{1,99}+)@""",
    ),
    # A line of `.pgpass`.
    shape("password", ":5432:", r":5432:[\w*-]++:[\w*.-]++:([^\s\"'\\]++)"),
    shape(
        "webhook", "/incomingwebhook/", r"(?<=/webhookb2/)[\w@-]{1,80}+/IncomingWebhook/[\w/-]{32,}"
    ),
    shape("api_key", ".infura.io/", r"\.infura\.io/(?:ws/)?v3/([0-9a-f]{32})"),
    shape("secret", "base64:", r"KEY=[\"']?base64:([A-Za-z0-9+/]{20,}=*)"),
    shape(
        "secret",
        "mnemonic|seed_phrase",
        r"""(?:mnemonic|seed_phrase)["']? ?[:=] ?["']?((?:[a-z]{3,8} ){11,23}[a-z]{3,8})""",
        fold=True,
    ),
    shape("secret", '"kty"', r""""(?:k|d|p|q|dp|dq|qi)": ?"([\w-]{22,}+)["]""", is_gibberish),
    # Hashes in the form of crypt(3), which can be cracked at leisure.
    shape(
        "password", "$6$|$5$|$y$|$2a$|$2b$|$2y$|$apr1$", r"\$(?:[56y]|2[aby]|apr1)\$[\w./$=]{30,}"
    ),
    shape(
        "password",
        "password '|identified by '|password by '",
        r"(?:PASSWORD(?: BY)?|(?:with|encrypted|root|role \w{1,40}+) password"
        r"|IDENTIFIED BY|(?:user \w{1,40}+|['`]) identified by"
        r"|password BY) '([^'\n]++)'",
    ),
    shape("password", "pass:", r""" -pass(?:in|out|word)? ["']?pass:([^\s"']++)"""),
    shape(
        "password",
        "convertto-securestring",
        r"""ConvertTo-SecureString (?:-String )?["']([^"'\n]++)""",
    ),
    shape(
        "password",
        "-stdin|sudo -s|chpasswd|--with-token",
        r"""echo (?:-n )?["']?([^\s"'|]{1,200}+)["']? ?\| ?"""
        r"(?:sudo -S|(?:sudo )?chpasswd|[^\n|]{0,120}?--(?:password-stdin|with-token))",
    ),
    shape(
        "password", "auth=(", r"""auth=\(["'][^"'\n]{0,99}+["'], ?["']([^"'\n]++)""", looks_random
    ),
    *(Rule(program, passed_to(program)) for program in PROGRAMS),
    *(Rule(word, assigned(word)) for word in WORDS),
    Rule(VALUE_FIELDS, paired),
)
