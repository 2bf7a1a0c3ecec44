"""A program in a real terminal: a tmux server of its own, whose screen can be read."""

import shlex
import shutil
import subprocess

from tests.support.system import SYSTEM_PATH, open_folder, require, wait_for


class Terminal:
    def __init__(self, words, env=None, columns=80, rows=24):
        """`env` is all the environment that the program gets."""
        require(shutil.which("tmux", path=SYSTEM_PATH), "tmux")
        self._folder = open_folder()
        variables = [f"{name}={value}" for name, value in (env or {"PATH": SYSTEM_PATH}).items()]
        command = shlex.join(["env", "-i", "TERM=screen", *variables, *map(str, words)])
        script = f'trap : INT; {command}; echo "[exit $?]"; exec cat'
        self._tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", "/", "sh", "-c", script)

    def press(self, *keys):
        """Each by its name in tmux, such as `a`, `Tab` or `C-c`."""
        self._tmux("send-keys", *keys)

    def paste(self, text):
        self._tmux("set-buffer", text, ";", "paste-buffer", "-p")

    def resize(self, columns, rows):
        self._tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, *options):
        return self._tmux("capture-pane", "-p", *options)

    def shows(self, *texts):
        """Waits until all are on the screen, and gives it."""

        def found():
            screen = self.screen()
            return all(text in screen for text in texts) and screen

        try:
            return wait_for(found, texts, seconds=60)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.screen()}") from None

    def ended(self, status=0):
        """All that the program left in the terminal, with long lines whole."""
        self.shows("[exit ")
        left = self.screen("-J", "-S", "-")
        assert f"[exit {status}]" in left and "Traceback" not in left, left
        return left

    @property
    def title(self):
        return self._tmux("display-message", "-p", "#{pane_title}")

    def close(self):
        self._tmux("kill-server")
        shutil.rmtree(self._folder)

    def _tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._folder / "tmux", *words]
        env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "HOME": str(self._folder)}
        return subprocess.check_output(list(map(str, command)), env=env, encoding="utf-8")
