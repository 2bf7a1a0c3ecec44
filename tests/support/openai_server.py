"""A scripted OpenAI API: chat completions as local servers have, and responses as Azure has."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.runtimes import only_loopback


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        key = self.headers["api-key"] or self.headers["authorization"]
        self.server.requests.append((path, key, body["model"], body.get("tools") or []))
        events = _response if path.endswith("/responses") else _completion
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events(self.server.reply_to(json.dumps(body))):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def _completion(text):
    yield {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}]}


def _response(text):
    item = {"type": "message", "id": "m1", "content": [{"type": "output_text", "text": text}]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": "r1", "status": "completed"}}


@pytest.fixture
def openai_server():
    """Set its `reply_to`, a function from a request's text to the reply's."""
    with only_loopback(), ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
