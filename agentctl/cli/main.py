"""The entry point of `agentctl`."""

import gc
import sys

from agentctl import _NOT_ON_WINDOWS


def main() -> None:
    _leave_on_windows()
    # Start-up makes many objects and no garbage, so collecting at the usual rate only costs time.
    gc.set_threshold(100_000)
    try:
        from agentctl.cli.libraries import import_leanly

        import_leanly()
        from agentctl.cli.program import run_and_exit
        from agentctl.cli.root import root

        run_and_exit(root())
    except KeyboardInterrupt:
        sys.exit(130)


def agentd() -> None:
    _leave_on_windows()
    # sshd starts this for each login from another host, and typer would be half of its time.
    if len(sys.argv) == 4 and sys.argv[1:3] == ["relay", "--peer"]:
        from agentd.relay import relay

        from agentctl.store.places import socket_path

        for reply in relay(sys.stdin.fileno(), sys.argv[3], socket_path()):
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
        return
    from agentctl.cli.agentd import root
    from agentctl.cli.program import run_and_exit

    run_and_exit(root())


def _leave_on_windows() -> None:
    if sys.platform == "win32":
        sys.exit(_NOT_ON_WINDOWS)
