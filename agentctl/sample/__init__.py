"""A small home to try the verbs on.

The real Claude Code and pi wrote its transcripts, against a scripted model. Its run of
thinking is scripted too.
"""

from pathlib import Path

from agentctl.core.home import Home


def sample_home() -> Home:
    path = Path(__file__).parent / "home"
    # In a clone, the repository around the sample is no part of it.
    env = {"GIT_CEILING_DIRECTORIES": str(path)}
    return Home(agent="self", path=path, workspace=path / "code" / "billing_api.v2", env=env)
