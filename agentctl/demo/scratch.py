"""The demo's folder: a home, and a launcher that runs agentctl there and nowhere else."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.times import format_time, now
from agentctl.core.writes import replace_file
from agentctl.learn import hook
from agentctl.sample import sample_home
from agentctl.store.journal.reviews import Review, review_log

RUNTIME = "claude"

_SECONDS_FOR_A_REVIEW = 120
_TIME = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z")
_CWD = re.compile(r'"cwd": ?"([^"]+)"')
# The sample's stand-ins for what the demo is about to learn, and its other runtime.
_LEFT_OUT = {".cache", ".pi", "db-migrate", "rotate-logs"}


class Scratch:
    def __init__(self, folder: Path) -> None:
        sample = sample_home()
        self.home, self.launcher = folder / "home", folder / "agentctl"
        for source in sample.path.rglob("*"):
            place = source.relative_to(sample.path)
            if source.is_file() and _LEFT_OUT.isdisjoint(place.parts):
                replace_file(self.home / place, source.read_bytes())
        self._env = {
            "HOME": str(self.home),
            "AGENTCTL_CONFIG_DIR": str(folder / "etc"),
            "AGENTCTL_SOCKET": str(folder / "agentd.sock"),
        }
        self._write_launcher()
        model = [sys.executable, "-I", str(Path(__file__).with_name("model.py"))]
        entry = {"schema": 1, "runtime": RUNTIME, "review_every": 1}
        entry["workspace"] = f"~/{sample.workspace.relative_to(sample.path)}"
        entry["model_command"] = shlex.join(model)
        replace_file(self.home / ".config/agentctl/self.yaml", json.dumps(entry).encode())
        logs = sorted(self.home.glob(f".{RUNTIME}/projects/*/*.jsonl"))
        self._project = next(it for path in logs for it in _CWD.findall(path.read_text("utf-8")))
        latest = max(time for path in self._logs() for time in _TIME.findall(path.read_bytes()))
        since = datetime.now(UTC) - datetime.fromisoformat(latest.decode())
        self._shift(since - timedelta(hours=1))

    def run(self, *words: str, is_shown: bool = True) -> None:
        quiet = None if is_shown else subprocess.PIPE
        done = subprocess.run([self.launcher, "-o", "table", *words], stdout=quiet, stderr=quiet)
        if done.returncode:
            raise AgentctlError(
                f"the demo's `agentctl {shlex.join(words)}` exited with status {done.returncode}",
                hint=f"run `{self.launcher} {shlex.join(words)}` to see why",
            )

    def end_a_turn(self) -> None:
        """As the runtime would. The review goes on after the hook has returned."""
        env, before = {"PATH": os.defpath, **self._env}, self._last_review()
        subprocess.run([sys.executable, "-I", hook.__file__, RUNTIME], input=b"{}", env=env)
        deadline = time.monotonic() + _SECONDS_FOR_A_REVIEW
        while not (review := self._last_review()) or review == before:
            if time.monotonic() > deadline:
                raise AgentctlError("the demo's review did not end", hint="run the demo again")
            time.sleep(0.05)
        # The next turn's hook would find this one still at work, and start no review.
        with locked(self.home, "review", wait=_SECONDS_FOR_A_REVIEW):
            pass
        if review.error:
            raise AgentctlError(review.error.message, hint=review.error.hint or "")

    def let_pass(self, days: int) -> None:
        """The clock is left alone, and the home is made older."""
        self._shift(-timedelta(days=days))
        for path in self.home.rglob("*"):
            os.utime(path, (time.time(), path.stat().st_mtime - days * 86400))

    def use(self, skill: str) -> None:
        """A made-up session, in which the agent loads the skill."""
        self._session("Add a required column.", "Skill", {"skill": skill}, "Launching skill")

    def run_a_job(self, place: str, *then: str) -> None:
        """A made-up session, which ends with the person's words `then`."""
        command = {"command": f"./run.sh --env {place}"}
        self._session("Run the billing job.", "Bash", command, "done", *then)

    def _session(self, asked: str, tool: str, given: object, output: str, *then: str) -> None:
        call = {"type": "tool_use", "id": "use", "name": tool, "input": given}
        result = {"type": "tool_result", "tool_use_id": "use", "content": output}
        said = [("user", asked), ("assistant", [call]), ("user", [result])]
        lines = [
            {"type": role, "uuid": str(uuid.uuid4()), "timestamp": now(), "cwd": self._project}
            | {"message": {"role": role, "content": content}}
            for role, content in [*said, *(("user", words) for words in then)]
        ]
        [project] = self.home.glob(f".{RUNTIME}/projects/*")
        text = "".join(f"{json.dumps(line)}\n" for line in lines)
        replace_file(project / f"{uuid.uuid4()}.jsonl", text.encode())

    def _last_review(self) -> Review | None:
        return next(review_log(self.home).newest_first(Problems("self")), None)

    def _logs(self) -> list[Path]:
        return list(self.home.rglob("*.jsonl"))

    def _shift(self, by: timedelta) -> None:
        def shifted(found: re.Match[bytes]) -> bytes:
            return format_time(datetime.fromisoformat(found[0].decode()) + by).encode()

        for path in self._logs():
            before = path.stat()
            path.write_bytes(_TIME.sub(shifted, path.read_bytes()))
            os.utime(path, (before.st_atime, before.st_mtime))

    def _write_launcher(self) -> None:
        """The caller's own variables could aim a command at their real folders."""
        kept = " ".join(
            f'${{{name}+"{name}=${name}"}}'
            for name in ("PATH", "TERM", "LANG", "TZ", "COLUMNS", "NO_COLOR")
        )
        own = [f"{name}={value}" for name, value in self._env.items()]
        command = shlex.join([*own, sys.executable, "-I", "-m", "agentctl"])
        replace_file(self.launcher, os.fsencode(f'#!/bin/sh\nexec env -i {kept} {command} "$@"\n'))
        self.launcher.chmod(0o700)
