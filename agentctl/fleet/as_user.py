"""The Unix account that an agent's workers run as."""

import pwd

from agentctl.core.errors import AgentctlError

PATH = "/usr/local/bin:/usr/bin:/bin"


def account_of(login: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(login)
    except KeyError:
        raise AgentctlError(
            f"there is no user {login!r} on this host",
            hint="create it with `sudo useradd -m`, or correct `user` in the agent's entry",
            code="unknown_user",
        ) from None
    if account.pw_uid == 0:
        raise AgentctlError(
            f"user {login!r} is root, which cannot be an agent",
            hint="give the agent a user of its own; root reads its own home as `self`",
            code="root_agent",
        )
    return account
