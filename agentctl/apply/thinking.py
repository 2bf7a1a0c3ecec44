"""The hooks of background thinking, for the events that the installed runtime knows."""

import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.process import run_child
from agentctl.runtimes.protocol import Runtime
from agentctl.runtimes.setup import Hook
from agentctl.runtimes.variables import command_of
from agentctl.store.settings import settings_from
from agentctl.think import hook

_PROBE_SECONDS = 20

# By runtime.
KnownEvents = Mapping[str, Sequence[str]]


def thinking_hooks(
    runtime: Runtime,
    home: Home,
    settings: Mapping[str, str],
    env: Mapping[str, str],
    problems: Problems,
    events: KnownEvents | None,
) -> dict[str, Hook]:
    """By event. `env` is what each hook is given. With no `events`, the runtime is asked."""
    if not settings_from(settings).think_auto:
        return {}
    if not (hook_events := runtime.hook_events):
        problems.warn("no_think_hooks", f"{runtime.name} gets no hooks for `think_auto`")
        return {}
    probe = partial(_probe, runtime, home, settings)
    known = hook_events.known_events(probe) if events is None else events.get(runtime.name, ())
    if unknown := [event for event in hook_events.EVENTS.values() if event not in known]:
        problems.warn(
            "unknown_hook_events",
            f"thinking gets no hook for {', '.join(unknown)}: {runtime.name} is too old, or could "
            "not be run; upgrade it or set `runtime_command`, and apply again",
        )
    # Runs whose insights could never arrive would only cost money.
    if hook_events.EVENTS["prompt"] in unknown:
        return {}
    start = [sys.executable, "-I", hook.__file__, runtime.name]
    return {
        name: Hook([*start, event, *filter(None, [hook_events.TEXT_KEYS.get(event)])], env)
        for event, name in hook_events.EVENTS.items()
        if name in known
    }


def _probe(
    runtime: Runtime,
    home: Home,
    settings: Mapping[str, str],
    arguments: Sequence[str],
    scratch_variables: Sequence[str],
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        env = {**home.env, "HOME": str(home.path), **settings}
        env |= dict.fromkeys(scratch_variables, scratch)
        try:
            command = [*command_of(runtime.name, env), *arguments]
            deadline = time.monotonic() + _PROBE_SECONDS
            done = run_child(command, b"", deadline, MIB, env=env, cwd=scratch)
        except (AgentctlError, OSError):
            return ""
    return done.stdout.decode(errors="replace")
