"""A real model in a process of its own, behind a cache on disk."""

import hashlib
import json
import os
import shlex
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path


def digest(*values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def remembered(path, make):
    """A run that is cut short leaves no half-written entry."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(make()))
        draft.replace(path)
    return json.loads(path.read_text())


def add_model_options(parser):
    add = partial(parser.add_argument, type=lambda text: Path(text).absolute(), required=True)
    add("--model", help="a GGUF file")
    add("--python", help="a Python that has llama-cpp-python")
    add("--work", help="a folder with a short path, for caches, logs and the scratch home")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))


@contextmanager
def model_command(folder, answer):
    """A model command whose replies are `answer(task, prompt)`, in this process."""
    failures = []

    def handle(connection, *_):
        try:
            with connection.makefile("rb") as stream:
                task, prompt = json.loads(stream.readline())
            connection.sendall(json.dumps(answer(task, prompt)).encode())
        except Exception as error:
            failures.append(error)

    path, program = folder / "model.sock", Path(__file__).with_name("model_command.py")
    path.unlink(missing_ok=True)
    with socketserver.UnixStreamServer(str(path), handle) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield shlex.join([sys.executable, "-IS", str(program), str(path)])
        server.shutdown()
    # A broken benchmark must not be recorded as a model that did badly.
    if failures:
        raise failures[0]


class LocalModel:
    def __init__(self, python, weights, work, threads):
        with weights.open("rb") as file:
            self.id = hashlib.file_digest(file, "sha256").hexdigest()
        worker = Path(__file__).with_name("llama_worker.py")
        self._command = ["unshare", "-rn", python, "-I", worker, weights, str(threads)]
        self._work, self._process = work, None
        self.made = []

    def __call__(self, task, messages, max_tokens):
        """The reply's `text`, with the model's own `prompt_tokens` and `completion_tokens`."""
        path = self._work / "replies" / f"{digest(self.id, messages, max_tokens)}.json"
        return remembered(path, lambda: self._generate(task, messages, max_tokens))

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _generate(self, *call):
        self._process = self._process or subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"PATH": "/usr/bin:/bin", "HOME": str(self._work)},
        )
        started = time.monotonic()
        print(json.dumps(call), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("the model's process ended; its error is above")
        self.made.append(json.loads(line) | {"seconds": round(time.monotonic() - started, 1)})
        return self.made[-1]
