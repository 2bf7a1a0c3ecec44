"""A mock of GitHub's API on a Unix socket, which the sandbox's real gh is set to call."""

import shutil
import socketserver
import threading
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from tests.support.system import require


@contextmanager
def mock_github(box, handler):
    require(shutil.which("gh"), "gh")
    with (
        TemporaryDirectory() as folder,
        socketserver.UnixStreamServer(f"{folder}/s", handler) as server,
    ):
        box.write(".config/gh/config.yml", f"http_unix_socket: {folder}/s\n")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
