"""`demo`: the story that is told around the real commands."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agentctl.cli.render.table import Screen
from agentctl.cli.render.text import wrap
from agentctl.cli.streams import BOLD, CYAN, DIM, escape, write_lines
from agentctl.verbs.lesson_rows import QUIET_AFTER

if TYPE_CHECKING:
    from agentctl.demo.scratch import Scratch

app = typer.Typer()

_USED, _UNUSED = "add-required-column", "read-audit-log"
_TO_TRY = (
    "sessions self grep -i 'not null'",
    "sessions self perms",
    f"curate history self {_UNUSED}",
    f"curate restore self {_UNUSED}",
    "lessons self",
    "dream log self",
    "status --since 120d",
    "report",
)


@app.command()
def demo() -> None:
    """Watch an agent learn and forget, in a scratch home, with a scripted model.

    It needs no root, key or network, and touches nothing of yours.

    $ agentctl demo
    """
    from tempfile import mkdtemp

    from agentctl.demo.scratch import Scratch

    folder = Path(mkdtemp(prefix="agentctl-demo-"))
    scratch = Scratch(folder)
    _say(
        "The demo",
        "This is agentctl's real code, on a copy of its sample home. The model is scripted: its "
        "replies were written beforehand, so they say nothing of what a real model would write.",
    )
    scratch.run("apply", "self", is_shown=False)
    _learn(scratch)
    _watch(scratch)
    _age(scratch)
    _say("Try it", "This launcher runs agentctl in the scratch home.")
    launcher = escape(shlex.quote(str(scratch.launcher)))
    write_lines(["", *(f"  {launcher} {command}" for command in _TO_TRY)])
    write_lines(["", escape(f"To clean up:        rm -r {shlex.quote(str(folder))}")])
    write_lines(["For your own agent: agentctl apply self --dry-run"])


def _learn(scratch: "Scratch") -> None:
    _say(
        "1. Notice",
        "A turn of Claude Code ends, and the hook has a model read the recent work. It offers five "
        "ideas. One quotes words that nobody said, and is dropped.",
    )
    scratch.end_a_turn()
    _show(scratch, "candidates self")
    _say("2. Compose", "At night, each idea is followed to its evidence, and written up if new.")
    _show(scratch, "dream run self")
    [path] = scratch.home.rglob(f"skills/{_USED}/SKILL.md")
    screen = Screen.of_stdout()
    lines = [f"~/{path.relative_to(scratch.home)}:", *path.read_text("utf-8").splitlines()]
    write_lines(["", lines[0], *(screen.paint(f"  {escape(it)}", DIM) for it in lines[1:])])


def _watch(scratch: "Scratch") -> None:
    _say(
        "3. Watch",
        f"{QUIET_AFTER} made-up sessions pass, and are read. In one more, the person has to say "
        "again that jobs run on staging. Each outcome is an observation, and shows no cause.",
    )
    for _ in range(QUIET_AFTER):
        scratch.run_a_job("staging")
    scratch.end_a_turn()
    scratch.run("dream", "run", "self", is_shown=False)
    scratch.run_a_job("production", "That was production again. Use staging!")
    scratch.end_a_turn()
    _show(scratch, "lessons self")
    _show(scratch, "dream run self")


def _age(scratch: "Scratch") -> None:
    _say(
        "4. Go stale",
        "The home is made 45 days older, and made-up sessions use one of the two skills.",
    )
    _dream_after(scratch, days=45)
    _say("5. Age out", "After 50 more days, the other is archived, where no runtime loads it.")
    _dream_after(scratch, days=50)
    _show(scratch, "skills self --usage")


def _dream_after(scratch: "Scratch", days: int) -> None:
    # Ageing does not believe in over a month that no session shows.
    for part in (days // 2, days - days // 2):
        scratch.let_pass(part)
        scratch.use(_USED)
    _show(scratch, "dream run self")


def _say(title: str, text: str) -> None:
    screen = Screen.of_stdout()
    write_lines(["", screen.paint(title, BOLD), *wrap(text, min(screen.width, 100))])


def _show(scratch: "Scratch", command: str) -> None:
    write_lines(["", Screen.of_stdout().paint(f"$ agentctl {command}", CYAN)])
    scratch.run(*command.split())
