import subprocess
import sys

# As a connection does that is still signing in to a slow host when its command ends.
LEAVES_A_THREAD = """
import atexit, sys, threading, time
from cryptography.hazmat.primitives import hashes
from agentctl.cli import program
from agentctl.cli.root import root

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)

is_inside = threading.Event()

class Stalling(hashes.SHA256):
    @property
    def name(self):
        while True:
            is_inside.set()
            time.sleep(0.01)

def run(*arguments):
    sys.modules["slow"] = Slow()
    threading.Thread(target=hashes.Hash, args=[Stalling()], daemon=True).start()
    is_inside.wait()
    atexit.register(print, "tidied", flush=True)
    return 4

program.run = run
program.run_and_exit(root())
"""


def test_a_thread_in_native_code_does_not_turn_the_exit_into_an_abort(box):
    done = subprocess.run([sys.executable, "-c", LEAVES_A_THREAD], env=box.env, capture_output=True)

    assert (done.returncode, done.stdout, done.stderr) == (4, b"tidied\n", b"")
