"""What a runtime that serves many people runs for its owner: `python -I -m agentctl.cli.for_owner`.

The request is JSON on stdin, so that `ps` shows no query. On failure the output is the cause.
"""

import sys

from agentctl.cli.streams import write
from agentctl.mcp.for_owner import MAX_REQUEST_BYTES, reply_to

if __name__ == "__main__":
    reply = reply_to(sys.stdin.buffer.read(MAX_REQUEST_BYTES + 1))
    write(reply.text.encode(errors="replace"))
    sys.exit(reply.is_error)
