"""The `model_command` that agentctl is given. It passes the call to the benchmark's socket."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    call = [os.environ["AGENTCTL_TASK"], sys.stdin.buffer.read().decode()]
    connection.sendall(json.dumps(call).encode() + b"\n")
    sys.stdout.buffer.write(json.load(connection.makefile("rb")).encode())
