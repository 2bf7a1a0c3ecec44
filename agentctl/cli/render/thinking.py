"""A run of background thinking, drawn as a tree."""

from collections.abc import Iterator, Sequence

from agentctl.cli.render.table import Screen
from agentctl.cli.render.text import local_time, wrap
from agentctl.cli.streams import BOLD, DIM, GREEN, RED, YELLOW
from agentctl.core.figures import counted
from agentctl.store.thinking import ROOT, Thought
from agentctl.verbs.run_rows import ThinkTreeRow

_STOPS = {
    "confident": "it was confident",
    "advised": "the judge advised it",
    "step_limit": "it ran out of steps",
    "exhausted": "it backtracked past the root",
}
_STYLES = {"kept": GREEN, "unjudged": ""}


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def drawn(runs: Sequence[ThinkTreeRow], screen: Screen) -> Iterator[str]:
    for number, run in enumerate(runs):
        if number:
            yield ""
        yield from _heading(run, screen)
        yield ""
        yield from _text(run.question, screen, style=BOLD)
        yield from _branches(run.thoughts, ROOT, "", screen)
        yield from _conclusions(run, screen)
        yield from _failures(run, screen)


def _heading(run: ThinkTreeRow, screen: Screen) -> Iterator[str]:
    status = (
        f"{run.status}, as {_STOPS[run.stop]}" if run.stop and run.status == "done" else run.status
    )
    yield from _text(f"{run.id}  {status}", screen, style=BOLD)
    facts = (
        "" if run.agent == "self" else run.agent,
        local_time(run.started),
        run.trigger.replace("_", " "),
        "forced" if run.forced else "",
        counted(run.calls, "model call"),
        f"{run.tokens:,} tokens",
    )
    yield from _text(" · ".join(filter(None, facts)), screen, style=DIM)
    if run.complexity:
        score = f"complexity {run.complexity} of 10"
        yield from _text(": ".join(filter(None, (score, run.reason))), screen, style=DIM)


def _branches(thoughts: Sequence[Thought], parent: int, stem: str, screen: Screen) -> Iterator[str]:
    children = [thought for thought in thoughts if thought.parent == parent < thought.id]
    for thought in children:
        fork, below = ("└─ ", "   ") if thought is children[-1] else ("├─ ", "│  ")
        scores = {"confidence": thought.confidence, "novelty": thought.novelty}
        facts = [f"{name} {percent(it)}" for name, it in scores.items() if it is not None]
        label = " · ".join([f"{thought.id} {thought.state.replace('_', ' ')}", *facts])
        under = stem + below
        yield from _text(label, screen, stem + fork, under, _STYLES.get(thought.state, YELLOW))
        yield from _text(thought.text, screen, under, under)
        if thought.weakness:
            yield from _text(f"weakness: {thought.weakness}", screen, under, under, DIM)
        yield from _branches(thoughts, thought.id, under, screen)


def _conclusions(run: ThinkTreeRow, screen: Screen) -> Iterator[str]:
    if run.insights:
        given = f", injected {local_time(run.injected_at)}" if run.injected_at else ""
        yield from ("", *_text(f"Insights{given}", screen, style=BOLD))
    for insight in run.insights:
        yield from _text(insight.text, screen, f"{percent(insight.confidence):>5} ", " " * 6)
        if insight.held:
            yield from _text(f"held: {'; '.join(insight.held)}", screen, " " * 6, " " * 6, RED)
    if run.pending_questions:
        yield from ("", screen.paint("Open questions", BOLD))
    for question in run.pending_questions:
        yield from _text(question, screen, "  - ", "    ")


def _failures(run: ThinkTreeRow, screen: Screen) -> Iterator[str]:
    if run.failures:
        yield from ("", screen.paint("Errors", BOLD))
    for failure in run.failures:
        text = f"{local_time(failure.at)}  {failure.type}: {failure.message}"
        yield from _text(text, screen, "  ", "    ", RED)
        # Where a foreseen error was raised tells a user nothing. The JSON has it.
        more = failure.traceback.rstrip() if failure.code == "internal" else failure.hint
        yield from _text(more, screen, "    ", "    ", DIM)


def _text(
    text: str, screen: Screen, first: str = "", rest: str = "", style: str = ""
) -> Iterator[str]:
    # On a narrow screen a deep branch loses the left of its stem, and none of its text.
    room = screen.width // 2
    first, rest = first[-room:], rest[-room:]
    for number, line in enumerate(wrap(text, screen.width - max(len(first), len(rest)))):
        yield ((rest if number else first) + screen.paint(line.rstrip(" "), style)).rstrip(" ")
