"""Secrets that are known by the program that they are passed to, in a shell's line or an array."""

from collections.abc import Callable, Iterator, Sequence

from agentctl.core.redaction_values import Span, compiled, is_ordinary, is_placeholder

MAX_COMMAND_CHARS = 2000

# The arguments that a secret follows. With `+` it is joined to the flag, and with `:` it comes
# after a user's name. A number is a place among the arguments after that one.
PROGRAMS = {
    "curl": "-u: --user: --proxy-user: -U: -b --cookie",
    "http -": "-a: --auth:",
    "mysql": "-p+",
    "mariadb": "-p+",
    "sshpass": "-p -p+",
    " login ": "-p",
    "redis-cli": "-a --pass",
    "valkey-cli": "-a --pass",
    "mongo": "-p",
    "sqlcmd": "-P",
    "ldap": "-w",
    "smbclient": "-U:",
    "mosquitto_": "-P",
    "ipmitool": "-P",
    "zip -": "-P",
    "7z ": "-p+",
    "openssl": "-k -K",
    "keytool": "-storepass -keypass",
    "ssh-keygen": "-N -P",
    "htpasswd": "-b=3 -bc=3 -cb=3 -nb=2 -Bbn=2",
    "rabbitmqctl": "add_user=2 change_password=2",
    "gh secret": "-b --body",
    "put-parameter": "--value",
    "secretsmanager": "--secret-string",
    "vault login": "login=1",
}
_ARGUMENT = (
    r"""(?:[ \t]|\\\r?\n){1,80}+(?P<flag>-\w(?=["'])|--[\w-]++=)?"""
    r"""(?:'([^'\n]*+)'|\\*+"([^"\\\n]*+)\\*+"|([^\s"'`\\|;&][^\s"'`\\]*+))"""
)
_ELEMENT = r""",\s{0,80}+(?P<flag>(?!))?\\*+["']([^"'\\\n]*+)\\*+["']"""
_CALLED_AS = {
    "zip": "zip(?= )(?P<array>(?!))?",
    "login": "(?:docker|podman|buildah|skopeo|registry|oras|az|oc|cf) login(?P<array>(?!))?",
}
_NAMES = {program.strip(" -").split()[0]: flags for program, flags in PROGRAMS.items()}


def passed_to(program: str) -> Callable[[str], Iterator[Span]]:
    name = program.strip(" -").split()[0]
    pattern = rf"""{name}(?<![a-z]{name})[a-z_-]{{0,12}}+(?:(?= )|(?P<array>\\*+["'])(?=,))"""
    pattern = _CALLED_AS.get(name, pattern)

    def find(text: str) -> Iterator[Span]:
        position = 0
        while call := compiled(pattern).search(text, position):
            position = call.end()
            next_argument = compiled(_ELEMENT if call["array"] else _ARGUMENT).match
            spans: list[tuple[int, int]] = []
            while position < call.end() + MAX_COMMAND_CHARS and (
                it := next_argument(text, position)
            ):
                spans += [it.span("flag")] if it["flag"] else []
                spans.append(it.span(it.lastindex or 0))
                position = it.end()
                if it[0].endswith(";"):
                    break
            arguments = [text[start:end] for start, end in spans]
            is_quoted = [text[start - 1] in "'\"" and text[start - 2] != " " for start, _ in spans]
            for place, start, end in secret_arguments(name, arguments, is_quoted):
                yield spans[place][0] + start, spans[place][0] + end, "password"

    return find


def program_named(path: str) -> str | None:
    base = path[-40:].rpartition("/")[2]
    return next((it for it in _NAMES if base.startswith(it)), None)


def secret_arguments(
    program: str, arguments: Sequence[str], is_joined: Sequence[bool] = ()
) -> Iterator[tuple[int, int, int]]:
    """The place of each argument that holds a secret, and the secret's span in it."""
    for place, start, is_login in _places(program, arguments, is_joined):
        if place >= len(arguments):
            continue
        argument = arguments[place].rstrip(";")
        end = len(argument)
        if is_login:
            user, sign, password = argument[start:].partition(
                "%" if program == "smbclient" else ":"
            )
            if not sign:
                continue
            # With no password, the user's name is the key.
            start, end = (end - len(password), end) if password else (start, start + len(user))
            if not password and len(user) < 16:
                continue
        value = argument[start:end]
        is_cookie_jar = program == "curl" and not is_login and "=" not in value
        if value and not is_cookie_jar and _may_be_secret(value):
            yield place, start, end


def _places(
    program: str, arguments: Sequence[str], is_joined: Sequence[bool]
) -> Iterator[tuple[int, int, bool]]:
    flags = _NAMES[program].split()
    for place, argument in enumerate(arguments):
        flag = argument.rstrip("=")
        if program == "curl" and compiled(r"-[a-zA-Z]{1,4}u").fullmatch(flag):
            flag = "-u"
        if flag in flags or f"{flag}:" in flags:
            yield place + 1, 0, flag not in flags
        elif f"{flag}+" in flags:
            if any(is_joined[place + 1 : place + 2]):
                yield place + 1, 0, False
        elif f"{flag[:2]}+" in flags or f"{flag[:2]}:" in flags:
            yield place, 2, f"{flag[:2]}:" in flags
        else:
            for each in flags:
                if each[:-1] == f"{flag}=":
                    yield place + int(each[-1]), 0, False
        # What follows its password is another program's.
        if program == "sshpass" and flag[:2] in ("-p", "-e", "-f"):
            return


def _may_be_secret(value: str) -> bool:
    is_other = value.startswith("-") or compiled(r"\d{1,5}(?::\d.*)?|[a-z]{1,4}").fullmatch(value)
    return not (is_other or "[redacted:" in value or is_placeholder(value) or is_ordinary(value))
