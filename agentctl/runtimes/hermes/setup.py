"""Hermes's hooks, its model setting, and how a job starts it."""

import re
from collections.abc import Mapping
from pathlib import Path

from agentctl.core.files import MIB, read_text
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.hermes import SKILL_DIR_VARIABLE, base, root
from agentctl.runtimes.hermes.config import CONFIG_FILE, read_config
from agentctl.runtimes.hook_events import HookEvent, HookEvents, Probe
from agentctl.runtimes.settings import Settings, as_object, as_text, read_settings, with_entry
from agentctl.runtimes.setup import (
    JOB_PROMPT,
    PROVIDER_KEY,
    Hook,
    Integration,
    Setup,
    UnexpectedShape,
)

_EVENT = "post_llm_call"
_HOOK_SECONDS = 10
_OURS = re.compile(r"agentctl/(learn/hook\.py'? hermes|think/hook\.py'? hermes[\w ]+)$")


class HermesSetup(Setup, HookEvents):
    # It has none for a failed tool alone, and takes no text in the middle of a turn. So a repeated
    # error is noticed when the turn ends, which spares every tool call a hook.
    EVENTS: Mapping[HookEvent, str] = {
        # Despite their names, these two fire once a turn.
        "prompt": "pre_llm_call",
        "turn_end": "on_session_end",
        "session_end": "on_session_finalize",
    }
    TEXT_KEYS: Mapping[HookEvent, str] = {"prompt": "user_message"}
    SETTINGS_FILE = CONFIG_FILE

    def is_a_programs_prompt(self, event: Mapping[str, object]) -> bool:
        return as_object(event.get("extra")).get("platform") in ("subagent", "cron")

    def with_hooks(self, path: Path, settings: Settings, ours: Integration) -> Settings:
        for event, hook in _hooks_of(ours).items():
            settings = _with_hook(settings, event, hook)
        return settings

    def server_file(self, home: Home) -> Path:
        return root(home) / CONFIG_FILE

    def model_settings(self, model: str, settings: Settings) -> dict[str, str]:
        return {"model" if isinstance(settings.get("model"), str) else "model.default": model}

    def warnings(self, root: Path, settings: Settings, ours: Integration) -> dict[str, str]:
        """Consent to a hook is the user's to give."""
        is_accepting = str(settings.get("hooks_auto_accept")).lower() in ("1", "true", "yes", "on")
        if not ours.hook or is_accepting:
            return {}
        approvals = read_settings(root / "shell-hooks-allowlist.json", Problems("")).get(
            "approvals"
        )
        given = map(as_object, approvals if isinstance(approvals, list) else ())
        approved = [(each.get("event"), each.get("command")) for each in given]
        hooks = _hooks_of(ours).items()
        if not (
            waiting := [
                event for event, it in hooks if it and (event, _command(it)) not in approved
            ]
        ):
            return {}
        return {
            "hook_not_trusted": f"Hermes will not run our hook for {', '.join(waiting)} until "
            "it is approved"
        }

    def folder_variables(self, home: Home) -> dict[str, str]:
        variables = {}
        if base(home) != home.path / ".hermes":
            variables["HERMES_HOME"] = str(base(home))
        if skills := home.env.get(SKILL_DIR_VARIABLE):
            variables[SKILL_DIR_VARIABLE] = str(home.expand(skills))
        return variables

    def job_arguments(self, session_id: str, model: str | None) -> list[str]:
        """Not `-z`, which skips approvals, and exits 0 after a failed call."""
        chosen = ["--model", model] if model else []
        return ["chat", "--quiet", "--cli", "--source", "cron", *chosen, f"--query={JOB_PROMPT}"]

    def job_session(self, home: Home, given: str, printed: str) -> str | None:
        return next(reversed(re.findall(r"^session_id: (\S+)$", printed, re.MULTILINE)), None)

    def has_login(self, home: Home) -> bool:
        ignored = Problems(home.agent)
        config = read_config(root(home), ignored)
        names = [name for name, value in home.env.items() if value]
        with ignored.reading(root(home)):
            names += re.findall(r"(?m)^(?:export )?(\w+)=\S", read_text(root(home) / ".env", MIB))
        logins = read_settings(root(home) / "auth.json", ignored)
        # A server of one's own may need no key.
        return bool(
            any(map(PROVIDER_KEY.fullmatch, names))
            or any(logins.get(key) for key in ("providers", "credential_pool"))
            or any(as_object(config.get("model")).get(key) for key in ("api_key", "base_url"))
            or any(config.get(key) for key in ("providers", "custom_providers"))
        )

    def known_events(self, probe: Probe) -> list[str]:
        """Asked for an event that it lacks, it lists those that it has. It also writes logs."""
        printed = probe(["hooks", "test", "no-such-event"], ["HERMES_HOME"])
        return re.findall(r"\w+", printed.partition("Valid events:")[2])

    def context_reply(self, event: HookEvent, text: str) -> object:
        return {"context": text}


def _hooks_of(ours: Integration) -> dict[str, Hook | None]:
    return {
        _EVENT: ours.hook,
        **{it: ours.thinking.get(it) for it in HermesSetup.EVENTS.values()},
    }


def _with_hook(settings: Settings, event: str, hook: Hook | None) -> Settings:
    hooks = settings.get("hooks") or {}
    entries = hooks.get(event) or [] if isinstance(hooks, dict) else None
    if not isinstance(entries, list):
        if not hook:
            return dict(settings)
        raise UnexpectedShape(f"`hooks` is not a mapping whose `{event}` is a list")
    wanted = [{"command": _command(hook), "timeout": _HOOK_SECONDS}] if hook else []
    if [entry for entry in entries if _is_ours(entry)] == wanted:
        return dict(settings)
    kept = [entry for entry in entries if not _is_ours(entry)]
    return with_entry(settings, "hooks", with_entry(hooks, event, kept + wanted))


def _command(hook: Hook) -> str:
    """Hermes splits it into words, but runs no shell."""
    return f"env {hook.shell_line()}" if hook.env else hook.shell_line()


def _is_ours(entry: object) -> bool:
    return bool(_OURS.search(as_text(as_object(entry).get("command"))))
