"""A scripted Messages, Responses and Gemini API, for the real runtimes to talk to.

    server.script(ToolCall("Bash", {"command": "ls"}), "Done.")
    server.script({"candidates": []}, when="[agentctl model call]")
    server.script(Failure(401), when=lambda request: request.model == "small-1")

A reply is text, a dict (sent as JSON text), a ToolCall, a list of those, a Failure, or a function
from the Request to one of them.
"""

import itertools
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import gemini_api, responses_api

INPUT_TOKENS = 1234
OUTPUT_TOKENS = 56

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
# Bedrock and Vertex name the model in the path. Bedrock's binary stream is not served, so Claude
# Code asks again without one.
_OF_A_CLOUD = re.compile(r"/models?/([^/]+?)(?:/invoke|:streamRawPredict|:rawPredict)$")
_ids = itertools.count(1)


@dataclass
class ToolCall:
    name: str
    input: dict


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"


class Request:
    def __init__(self, body, headers):
        self.body = body
        self.key = headers.get("x-api-key") or headers.get("authorization")
        self.model = body["model"]
        self.system = _text_of(body.get("system", ""))
        self.tools = [tool["name"] for tool in body.get("tools", [])]
        self.messages = body["messages"]
        # All that the model is told: the system prompt, the messages and the tools' results.
        self.text = f"{self.system}\n{_text_of(self.messages)}"


class ModelServer:
    def __init__(self):
        self.requests = []
        self._scripts = [(lambda request: True, ["Done."])]
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.reply_to = self._reply_to
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def script(self, *replies, when=None):
        """Replies go out in order, and the last one repeats.

        `when` is text that a request must hold, or a test of it. The newest script whose `when`
        fits is used, and failing that, the newest without one.
        """
        with self._lock:
            if when is None:
                self._scripts[-1][1][:] = replies
            else:
                fits = when if callable(when) else lambda request: when in request.text
                self._scripts.insert(0, (fits, list(replies)))

    def requests_with(self, text):
        return [request for request in self.requests if text in request.text]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            replies = next(replies for fits, replies in self._scripts if fits(request))
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        if path.endswith("/v1/responses"):
            body, stream = responses_api.conversation(json.loads(content)), responses_api.events
        elif path.endswith("/v1/messages"):
            body, stream = json.loads(content), _events
        elif named := gemini_api.PATH.search(path):
            body, stream = gemini_api.conversation(json.loads(content), named), None
        elif named := _OF_A_CLOUD.search(path):
            body, stream = {**json.loads(content), "model": named[1]}, _events
        else:
            return self._fail(Failure(404, f"no such path: {self.path}"))
        request = Request(body, self.headers)
        reply = self.server.reply_to(request)
        if isinstance(reply, Failure):
            return self._fail(reply)
        message = _message(request.model, reply if isinstance(reply, list) else [reply])
        if stream is None:
            return self._send(200, *gemini_api.answer(message, request.body["stream"]))
        if not request.body.get("stream"):
            return self._send(200, "application/json", json.dumps(message))
        events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in stream(message))
        return self._send(200, "text/event-stream", "".join(events))

    def log_message(self, *_):
        pass

    def _fail(self, failure):
        error = {"type": _ERROR_TYPES.get(failure.status, "api_error"), "message": failure.message}
        body = json.dumps({"type": "error", "error": error})
        self._send(failure.status, "application/json", body)

    def _send(self, status, content_type, text):
        # A runtime that timed out has gone.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())


def _text_of(value):
    if isinstance(value, list):
        return "\n".join(map(_text_of, value))
    if isinstance(value, dict):
        return _text_of(value.get("text") or value.get("content") or "")
    return value


def _block(part):
    if isinstance(part, ToolCall):
        call_id = f"toolu_{next(_ids):08}"
        return {"type": "tool_use", "id": call_id, "name": part.name, "input": part.input}
    return {"type": "text", "text": part if isinstance(part, str) else json.dumps(part)}


def _message(model, parts):
    return {
        "id": f"msg_{next(_ids):08}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": list(map(_block, parts)),
        "stop_reason": "tool_use" if isinstance(parts[-1], ToolCall) else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _events(message):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    opening = {**message, "content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}
