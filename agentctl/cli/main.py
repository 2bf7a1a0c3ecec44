"""The entry point of `agentctl`."""

import gc
import sys


def main() -> None:
    # Start-up makes many objects and no garbage, so collecting at the usual rate only costs time.
    gc.set_threshold(100_000)
    try:
        from agentctl.cli.program import run_and_exit
        from agentctl.cli.root import root

        run_and_exit(root())
    except KeyboardInterrupt:
        sys.exit(130)


def agentd() -> None:
    from agentctl.cli.agentd import root
    from agentctl.cli.program import run_and_exit

    run_and_exit(root())
