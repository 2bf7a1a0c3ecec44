"""Whether pi would load the workspace's own skills and settings without asking."""

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.folders import real
from agentctl.runtimes.pi import root
from agentctl.runtimes.settings import read_settings


def is_trusted(home: Home, problems: Problems) -> bool:
    decisions = read_settings(root(home) / "trust.json", problems)
    workspace = real(home.workspace)
    for folder in (workspace, *workspace.parents):
        if isinstance(decision := decisions.get(str(folder)), bool):
            return decision
    settings = read_settings(root(home) / "settings.json", problems)
    return settings.get("defaultProjectTrust") == "always"
