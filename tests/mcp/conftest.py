import json

import pytest

from agentctl.mcp import caller
from agentctl.mcp.server import all_tools, call
from tests.support import transcripts


class Tools:
    """The server's tools, called in this process, by a session of Claude Code."""

    def __init__(self, box):
        self.box, self._tools = box, all_tools()
        self.transcript = transcripts.write_claude(box, transcripts.user("Hello."))

    def record(self, *records):
        with self.transcript.open("ab") as file:
            file.write(b"".join(map(transcripts.line, records)))

    def __call__(self, tool, /, **arguments):
        recorded = transcripts.call("own", f"mcp__agentctl__{tool}", arguments)
        self.record(recorded | {"timestamp": transcripts.ago()})
        return call(self._tools, tool, arguments, "claude")

    def ok(self, tool, /, **arguments):
        reply = self(tool, **arguments)
        assert not reply.is_error, reply.text
        return reply.text

    def refused(self, tool, /, **arguments):
        reply = self(tool, **arguments)
        assert reply.is_error, reply.text
        return reply.text

    def data(self, tool, /, **arguments):
        *_, opening, line, closing = self.ok(tool, **arguments).split("\n")
        assert (opening, closing) == ("<quoted_data>", "</quoted_data>")
        return json.loads(line)

    def set(self, **variables):
        lines = "".join(f"{name}={value}\n" for name, value in variables.items())
        self.box.write(".config/agentctl/env", lines)


@pytest.fixture
def tools(box, monkeypatch):
    monkeypatch.chdir(box.workspace)
    monkeypatch.setattr(caller, "_PAUSES", (0,))
    return Tools(box.as_if_applied())
