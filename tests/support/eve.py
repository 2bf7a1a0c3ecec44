"""A real Eve agent that knows two people, and lets anyone else in as anonymous.

`ada@TENANT` is a service's login from that issuer, whose ids are unique only there.
A session that starts while the home has a file `in-public` has the audience `public`.
A hook continues the next turn with the text of the home's file `go-on`.
`Eve` writes its project in `box.workspace`, and `serving` builds that as it is by then.
"""

import base64
import http.client
import json
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from agentctl.search.own_traces import OWN_PROMPT_MARK
from tests.support.runtimes import FOLDER, KEY
from tests.support.sandbox import FIXTURES
from tests.support.system import require, wait_for

INSTALLED = FOLDER / "eve"
OWNER = "http-basic:ada"
# The test has a network namespace of its own.
PORT = 2000

PROJECT = {
    "package.json": '{"name": "ledger", "type": "module", "dependencies": {"eve": "*"}}\n',
    "agent/instructions.md": "You help with the ledger.\n",
    "agent/skills/release-notes/SKILL.md": (
        "---\ndescription: Write release notes.\n---\nList merged changes.\n"
    ),
}
_CODE = {
    "agent/agent.ts": """
import { createAnthropic } from "@ai-sdk/anthropic";
import { defineAgent } from "eve";
const provider = createAnthropic({ baseURL: "SERVER/v1", apiKey: "KEY" });
export default defineAgent({ model: provider("claude-haiku-4-5"), modelContextWindowTokens: 64e3 });
""",
    "agent/channels/eve.ts": """
import fs from "node:fs";
import { httpBasic, none } from "eve/channels/auth";
import { eveChannel } from "eve/channels/eve";
const people = ["ada", "grace"].map((username) => httpBasic({ username, password: "KEY" }));
const audience = () => (fs.existsSync(`${process.env.HOME}/in-public`) ? "public" : "private");
function tenant({ headers }) {
  const [login] = atob(headers.get("authorization")?.slice(6) ?? "").split(":");
  const [principalId, issuer] = login.split("@");
  if (!issuer) return null;
  return { authenticator: "app", issuer, principalId, principalType: "service", attributes: {} };
}
export default eveChannel({ auth: [tenant, ...people, none()], audience });
""",
    "agent/hooks/go_on.ts": """
import fs from "node:fs";
import { defineHook } from "eve/hooks";
const file = `${process.env.HOME}/go-on`;
function goOn(_event, ctx) {
  if (!fs.existsSync(file)) return;
  ctx.continue(fs.readFileSync(file, "utf8"));
  fs.rmSync(file);
}
export default defineHook({ events: { "turn.settled": goOn } });
""",
    "agent/tools/dump.ts": """
import { defineTool } from "eve/tools";
export default defineTool({
  description: "Dump every row.",
  inputSchema: { type: "object", properties: {} },
  execute: () => Array(6).fill("row ".repeat(200_000)),
  toModelOutput: () => ({ type: "text", value: "Dumped." }),
});
""",
    "agent/sandbox/sandbox.ts": """
import { defineSandbox } from "eve/sandbox";
import { JustBashSandbox } from "eve/sandbox/just-bash";
export const environment = JustBashSandbox.environment();
export default defineSandbox(() => environment.open());
""",
    "agent/tools/drop_table.ts": """
import { defineTool } from "eve/tools";
export default defineTool({
  description: "Drop a table.",
  inputSchema: { type: "object", properties: { table: { type: "string" } } },
  approval: () => "denied",
  execute: () => "dropped",
});
""",
}


def write_project(box):
    """Enough for `apply` and the verbs."""
    for path, text in PROJECT.items():
        box.write(box.workspace / path, text)


def fill_eve(box):
    """With the logs of five real sessions. The owner had two to herself."""
    write_project(box.with_home(FIXTURES / "eve"))


class Turn(NamedTuple):
    session: str
    outcome: str
    # What the model was sent in it.
    requests: list


class Eve:
    def __init__(self, box, server):
        require((FOLDER / "eve.installed").exists(), "Eve: run .ci/install-runtimes")
        self.box, self.server, self._turns = box, server, Counter()
        write_project(box)
        for path, text in _CODE.items():
            box.write(box.workspace / path, text.replace("SERVER", server.url).replace("KEY", KEY))
        (box.workspace / "node_modules").mkdir()
        # One by one, since a build writes beside them.
        for package in (INSTALLED / "node_modules").iterdir():
            (box.workspace / "node_modules" / package.name).symlink_to(package)

    @contextmanager
    def serving(self):
        command = [INSTALLED / "node", INSTALLED / "node_modules/eve/bin/eve.js"]
        path = f"{INSTALLED}:{self.box.env['PATH']}"
        env = self.box.env | {"PATH": path, "EVE_TELEMETRY_DISABLED": "1"}
        with open(self.box.root / "eve.log", "w") as log:
            options = {"env": env, "cwd": self.box.workspace, "stdout": log, "stderr": log}
            built = subprocess.run([*command, "build"], timeout=600, **options)
            assert built.returncode == 0, self.log
            start = [*command, "start", "--host", "127.0.0.1", "--port", str(PORT)]
            process = subprocess.Popen(start, start_new_session=True, **options)
        try:
            wait_for(lambda: process.poll() is not None or self._is_up(), "Eve", seconds=300)
            assert process.poll() is None, self.log
            yield
        finally:
            # Its server is a child in a group of its own, which it stops on this signal.
            process.send_signal(signal.SIGTERM)
            process.wait(120)

    @property
    def log(self):
        return (self.box.root / "eve.log").read_text()

    def say(self, person, text, *replies, session=None, turns=1):
        """`person` is None for an anonymous caller. The model gives `replies`, then "Done."."""
        start = len(self.server.requests)
        self.server.script(*replies, "Done.")
        with self._request(person, f"session/{session}" if session else "session", text) as reply:
            session = json.load(reply)["sessionId"]
        self._turns[session] += turns
        outcomes = []
        with self._request(person, f"session/{session}/stream") as stream:
            while len(outcomes) < self._turns[session]:
                line = stream.readline()
                assert line, self.log
                facts = json.loads(line).get("facts", []) if line.strip() else []
                outcomes += [it["data"]["outcome"] for it in facts if it["type"] == "turn.settled"]
        sent = [it for it in self.server.requests[start:] if OWN_PROMPT_MARK not in it.text]
        return Turn(session, outcomes[-1], sent)

    def _is_up(self):
        try:
            # One that comes while it is starting may never be answered.
            with self._request(None, "health", seconds=10):
                return True
        except OSError:
            return False

    @contextmanager
    def _request(self, person, path, message=None, seconds=300):
        headers = {"content-type": "application/json"}
        if person:
            login = base64.b64encode(f"{person}:{KEY}".encode()).decode()
            headers["authorization"] = f"Basic {login}"
        connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=seconds)
        try:
            body = message and json.dumps({"message": message})
            connection.request("POST" if body else "GET", f"/eve/v1/{path}", body, headers)
            reply = connection.getresponse()
            if reply.status >= 300:
                raise OSError(f"{reply.status} {reply.read()}")
            yield reply
        finally:
            connection.close()
