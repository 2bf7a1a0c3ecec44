"""The gate and tuning on a real model that is too small for the job. Not run in CI.

uv run --with transformers --with torch python -m tests.bench.small_model

The model is served on loopback and called through the real pi, which must be on PATH.
"""

import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from transformers import pipeline, set_seed

from tests.support.dreaming import ANCHOR
from tests.support.learning import BODY, ScriptedModel, add_candidate, skill_reply
from tests.support.sandbox import Sandbox
from tests.support.transcripts import pi_entry, write_pi
from tests.support.work import session_id

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 64
NAME = "add-migration"
COLUMNS = ("currency", "due_date", "note", "region", "tax_rate")
TABLES = ("invoices", "orders", "refunds", "accounts")


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        for message in messages:
            if not isinstance(message["content"], str):
                message["content"] = "".join(part["text"] for part in message["content"])
        [made] = self.server.generate(messages, max_new_tokens=TOKENS, do_sample=True)
        choice = {"index": 0, "delta": made["generated_text"][-1], "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def prepare(box, port):
    local = {"baseUrl": f"http://127.0.0.1:{port}/v1", "api": "openai-completions"}
    local |= {"apiKey": "unused", "models": [{"id": "small"}]}
    box.write(".pi/agent/models.json", json.dumps({"providers": {"local": local}}))
    settings = ["PI_CRON_MODEL=local/small", "AGENTCTL_TUNE_ADOPT=auto", "DREAM_TUNE_MINUTES=120"]
    settings += ["AGENTCTL_MODEL_TIMEOUT=600", "DREAM_LOOKBACK_HOURS=0"]
    box.write(".config/agentctl/env", "\n".join(settings))
    said = [pi_entry("assistant", "I will edit 0001.sql."), pi_entry("user", f"No, {ANCHOR}.")]
    write_pi(box, *said, session=session_id(0))
    judge = {"kind": "rule", "checks": [{"op": "contains", "arg": "ALTER TABLE"}]}
    tasks = [
        {"task_id": f"{table}.{column}", "task": f"Add {column} to {table}.", "judge": judge}
        for table in TABLES
        for column in COLUMNS
    ]
    return box.write("tasks.jsonl", "\n".join(map(json.dumps, [{"reviewed": True}, *tasks])))


def compose_by_script(box, id, reply):
    """The small model cannot write a skill, and the later steps need one."""
    ScriptedModel(box).script("compose", reply)
    add_candidate(box, id, runtime="pi", session_id=session_id(0))
    box.run("dream", "run", "self", env={"DREAM_TUNE_CALLS": "0"})
    del box.env["AGENTCTL_MODEL_COMMAND"]


def show(box, title, *command):
    done = box.run("dream", *command, "-o", "table", timeout=7200)
    print(f"== {title}: exit {done.returncode}\n{done.stdout}{done.stderr}", flush=True)


def main(box, port):
    tasks = prepare(box, port)
    compose_by_script(box, "c-skill", skill_reply(NAME))
    skill = box.home / f".pi/agent/skills/{NAME}/SKILL.md"
    before = skill.read_bytes()
    box.run("dream", "tasks", "self", "--import", tasks, "--for", NAME)
    idle = BODY.replace("## Rules\n", "## Rules\n- Work with care.\n")
    compose_by_script(box, "c-edit", skill_reply(NAME, action="update", body=idle))
    show(box, "an idle edit meets the gate", "run", "self")
    show(box, "tune", "tune", "self", NAME)
    print("the skill is unchanged:", skill.read_bytes() == before)


if __name__ == "__main__":
    set_seed(1)
    with HTTPServer(("127.0.0.1", 0), Completions) as server, tempfile.TemporaryDirectory() as root:
        server.generate = pipeline("text-generation", MODEL, dtype="float32")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        main(Sandbox(Path(root)), server.server_port)
