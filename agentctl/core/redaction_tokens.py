"""Secrets that are known by their own form: the prefixes that providers publish.

Patterns open with a literal, which `re` finds fast, and look behind it for their left boundary.
None may rescan a long run from each start inside it: time stays linear in the text.
Groups are never possessive, because Python before 3.11.5 matches those wrongly.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentctl.core.redaction_values import (
    Span,
    compiled,
    folded,
    is_gibberish,
    is_placeholder,
    looks_random,
)

MIN_TOKEN_CHARS = 16

_URLSAFE = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
# Providers with no kind of their own: models, hosting, packages, monitoring, then other services.
_OTHER_PREFIXES = """
    r8_ csk- tvly- pcsk_ lsv2_ jina_ tgp_v1_
    doo_v1_ dor_v1_ pscale_ sb_secret_ AVNS_ fo1_ nfp_ HRKU- sha256~ dp.pt. dp.ct. dp.sa. hvb.
    dckr_pat_ dckr_oat_ rubygems_ CLOJARS_ AKCp cmVmdGtu ATATT3 ATCTT3 ATBB CCIPAT_ bkua_ pul- sgp_
    glsa_ NRAK- NRII- sntryu_ squ_ sqp_ sqa_ phx_ PMAK- pnu_
    xkeysib- figd_ pat-na1- pat-eu1- shpss_ shpca_ shppa_ sq0atp- sq0csp- shippo_live_ duffel_live_
    EZAK rdme_ lin_oauth_ tfp_ fio-u- tk-us- dnkey- FLWSECK- p8e-
"""


class Rule(NamedTuple):
    # Lower-case words, split by `|`. The rule runs only on a text that holds one, in any case.
    triggers: str
    find: Callable[[str], Iterator[Span]]
    # Its trigger is instead exact, and stands in a word of at least `MIN_TOKEN_CHARS`.
    is_token: bool = False


def shape(
    kind: str,
    triggers: str,
    pattern: str,
    accept: Callable[[str], object] = bool,
    *,
    fold: bool = False,
) -> Rule:
    """The secret is the pattern's last group, else its whole match."""

    def find(text: str) -> Iterator[Span]:
        for match in compiled(pattern).finditer(folded(text) if fold else text):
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
        _marked(kind, prefix, _word(prefix.replace(".", r"\.")) + body, accept)
        for prefix in prefixes.split()
    ]


def _marked(kind: str, mark: str, pattern: str, accept: Callable[[str], object] = bool) -> Rule:
    return Rule(mark, shape(kind, mark, pattern, accept).find, is_token=True)


def _around(kind: str, mark: str, before: str, after: str) -> Rule:
    """A token with its mark in the middle or at the end."""

    def find(text: str) -> Iterator[Span]:
        for match in compiled(mark.replace(".", r"\.") + after).finditer(text):
            at = match.start()
            if head := compiled(rf"(?:{before})\Z").search(text, max(at - 40, 0), at):
                yield head.start(), match.end(), kind

    return Rule(mark, find, is_token=True)


TOKENS = (
    *_token("private_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    # A whole PEM file in base64, as in a kubeconfig.
    _marked(
        "private_key",
        "LS0tLS1CRUdJTi",
        r"LS0tLS1CRUdJTiB(?:QUkl|SU0EgUFJ|FQyBQUk|PUEVO)[A-Za-z0-9+/]{20,}=*",
    ),
    *_token("anthropic_key", "sk-ant-", _URLSAFE + "{16,}"),
    *_token("openrouter_key", "sk-or-", _URLSAFE + "{20,}"),
    *_token("openai_key", "sk-proj- sk-svcacct- sk-admin-", _URLSAFE + "{16,}"),
    *_token("openai_key", "sk-", _ALNUM + "{20}" + _URLSAFE + "*"),
    *_token("api_key", "sk-", _URLSAFE + "{20,}", looks_random),
    *_token("aws_key_id", "AKIA ASIA ABIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    # With no name, a secret key is known only by the id that it follows, as in AWS's CSV file.
    _marked(
        "aws_secret", "AKIA", r"""AKIA[A-Z0-9]{16}[\s,:"']{1,8}([A-Za-z0-9+/]{40})(?![\w+/])"""
    ),
    *_token("google_key", "AIza", _URLSAFE + "{30,}"),
    *_token("google_key", "GOCSPX-", _URLSAFE + "{20,}"),
    *_token("google_token", "ya29.", r"(?:[a-z]\.)?" + _URLSAFE + "{20,}"),
    *_token(
        "stripe_key",
        "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_",
        _ALNUM + "{16,}",
    ),
    *_token("huggingface_token", "hf_ api_org_", _ALNUM + "{30,}"),
    *_token("groq_key", "gsk_", _ALNUM + "{30,}"),
    *_token("xai_key", "xai-", _ALNUM + "{30,}"),
    *_token("sendgrid_key", "SG.", rf"{_URLSAFE}{{16,32}}\.{_URLSAFE}{{30,}}"),
    *_token("api_key", "pplx- dop_v1_ shpat_ lin_api_ ntn_ sbp_", _ALNUM + "{32,}"),
    *_token("api_key", "nvapi- tskey- hvs.", _URLSAFE + "{24,}", looks_random),
    *_token("github_token", "ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM + "{20,}"),
    *_token("github_token", "github_pat_", "[A-Za-z0-9_]{22,}"),
    *_token(
        "gitlab_token",
        "glpat- glrt- gldt- glptt- glcbt- gloas- glagent- glft- glimt- glsoat- GR1348941",
        _URLSAFE + r"{20,}(?:\.\w\w\.\w{9})?",
    ),
    *_token("slack_token", "xox", r"(?:e\.xox)?[abcdeoprs]-\d[A-Za-z0-9-]{9,}"),
    *_token("slack_token", "xapp-", r"\d-[A-Za-z0-9-]{10,}"),
    *_token("npm_token", "npm_", _ALNUM + "{30,}"),
    *_token("pypi_token", "pypi-Ag", _URLSAFE + "{30,}"),
    _marked(
        "jwt",
        "eyJ",
        _word("eyJ", _URLSAFE) + rf"{_URLSAFE}{{8,}}+(?:\.{_URLSAFE}*+){{1,3}}\.{_URLSAFE}{{4,}}",
    ),
    *_token("api_key", _OTHER_PREFIXES, _URLSAFE + "{19,}", is_gibberish),
    *_token(
        "api_key", "ABSK bedrock-api-key- glc_ sntrys_ ops_eyJ fm2_", r"[\w+/=]{60,}", is_gibberish
    ),
    # These also start ordinary names, so the rest has to be one unbroken run.
    *_token("api_key", "fw_ rnd_ napi_ LTAI", _ALNUM + "{20,}(?![_-])", is_gibberish),
    *_token("api_key", "secret_ oy2", _ALNUM + r"{43}\b", is_gibberish),
    *_token("api_key", "dapi key- fc- SK", r"[0-9a-f]{32}\b"),
    *_token("api_key", "re_", rf"{_ALNUM}{{8}}_{_ALNUM}{{24}}\b", is_gibberish),
    *_token("api_key", "dp.st.", r"(?:[\w-]{2,35}\.)?[A-Za-z0-9]{40,}"),
    *_token("api_key", "dt0c01.", r"[A-Z0-9]{24}\.[A-Z0-9]{64}"),
    *_token("api_key", "A3-", r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}"),
    *_token("password", "npg_", _ALNUM + r"{12}\b", is_gibberish),
    *_token("google_token", "1//0", _URLSAFE + "{40,}"),
    *_token("token", "sl.", rf"(?:u\.)?{_URLSAFE}{{130,}}"),
    _marked("token", "EAA", r"EAA(?<![\w+/]EAA)[B-Z][A-Za-z0-9]{100,}+(?![+/=])"),
    # Claude Code names a project's folder after its path, with `-` for `_`.
    *_token("github_token", "ghp- gho- ghs-", _ALNUM + r"{36}\b"),
    _around("token", ".atlasv1.", _ALNUM + "{14}", _URLSAFE + "{60,}"),
    _around("token", ":AA", r"\d{8,12}", _URLSAFE + r"{32,33}(?![\w-])"),
    _around("azure_key", "Q~", r"[\w.~-]{3}\d", r"[\w.~-]{31,34}"),
    _around("api_key", "-us", r"\b[0-9a-f]{32}", r"\d\d?\b"),
)
