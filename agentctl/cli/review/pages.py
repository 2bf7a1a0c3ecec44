"""The words on the screen, as lines of plain text with a style. None of it is read as markup."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import unified_diff
from itertools import groupby, islice
from operator import attrgetter

from agentctl.cli.render.conversation import speaker
from agentctl.cli.render.curating import with_nothing_hidden
from agentctl.cli.render.text import clip, local_time, one_line, short_ids, width_of, wrap
from agentctl.cli.review.editing import text_of
from agentctl.cli.review.queue import Idea, Lesson, Queue
from agentctl.core.problems import Problem
from agentctl.store.journal.verdicts import Proposal
from agentctl.verbs.rows import EventRow

# A style of prompt_toolkit's, and text.
Line = tuple[str, str]

BOLD, DIM, BAD, WARN = "bold", "ansibrightblack", "ansired bold", "ansiyellow"
BLANK: Line = ("", "")
MOST_LINES_OF_AN_EVENT = 30
_DIFF_STYLES = {"+": "ansigreen", "-": "ansired"}
_ROLE_STYLES = {"user": "ansigreen", "assistant": "ansicyan", "tool": "ansiyellow", "system": DIM}
_MOST_NAMES = 3
_HEADERS = re.compile(r"(?m)^--- (.*)\n\+\+\+ (.*)\n@@ -.*")
# agentctl's own bookkeeping in the front matter of a new file, which would fill a small window.
# Where more stands under `metadata:`, that line stays, or the rest would read as description.
_STAMP = re.compile(
    r"\A(--- /dev/null\n.*\n.*\n\+---\n(?:\+(?:name|description|type): .*\n)+)"
    r"(\+metadata:\n)(?:\+  (?:type|created_by|agentctl_schema|sessions): .*\n)+(?=(\+  )?)"
)
_title = attrgetter("title")

HELP = """\
a           adopt, for each agent whose draft you have seen, or is the same
r           reject, for all agents of this idea
w           reject, and say why
A  R  W     the same, for the agent on the screen alone
e           edit the draft in $VISUAL or $EDITOR, and see the result
u           drop your edit
s           skip the idea, which goes on waiting

Tab         the next agent's draft and evidence; Shift-Tab goes back
→  ←        the next or the previous idea
↓  ↑  j  k  scroll; Space, b, PgDn, PgUp, Home and End go further
l           read it from its host again
q           leave, once what you decided is written
Ctrl-C      the same; a second one leaves at once

A key decides only once the question stands below, so one that is held down
or doubled cannot decide the next lesson. Any key closes this page."""


def lines(text: str, width: int, style: str = "") -> list[Line]:
    visible = "\n".join(map(with_nothing_hidden, text.replace("\r\n", "\n").split("\n")))
    return [(style, it) for it in wrap(visible, width)]


def in_a_line(text: str, width: int) -> str:
    return clip(with_nothing_hidden(one_line(text)), width)


def names(agents: Iterable[str]) -> str:
    every = list(dict.fromkeys(agents))
    more = len(every) - _MOST_NAMES
    return ", ".join(every[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def evidence(idea: Idea, width: int) -> Iterator[Line]:
    lesson, row = idea.lesson, idea.lesson.row
    yield from lines(row.idea, width)
    # Words that are alike may say the opposite, and one key rejects them all.
    if others := [it.row for it in idea.waiting if it.row.title != row.title]:
        yield from [BLANK, (DIM, "In the others' words:")]
        for title, agents in groupby(sorted(others, key=_title), _title):
            yield from lines(f"{names(it.agent for it in agents)}: {title}", width, WARN)
    events = lesson.shown.events if lesson.shown else []
    sessions = short_ids(it.session_id for it in row.evidence)
    for session, each in zip(sessions, row.evidence, strict=True):
        yield BLANK
        yield from lines(f'"{each.anchor}"', width, BOLD) if each.anchor else []
        facts = [f"session {session}" if session else "no session", local_time(each.said_at)]
        yield from lines(" · ".join(filter(None, [*facts, *each.files])), width, DIM)
    for session, of_session in groupby(events, lambda it: it.session_id):
        yield BLANK
        yield DIM, in_a_line(f"In session {short_ids([session])[0]}:", width)
        for event in of_session:
            yield from _event(event, width)
    if lesson.shown and not events:
        why = "it is gone, excluded or another agent's, or it lacks these words"
        yield from [BLANK, *lines(f"No transcript is shown: {why}.", width, DIM)]


def _event(event: EventRow, width: int) -> Iterator[Line]:
    style = BAD if event.is_error else _ROLE_STYLES[event.role]
    yield style, in_a_line(speaker(event), width)
    start = event.text.strip()[: width * MOST_LINES_OF_AN_EVENT]
    shown = lines(start, width - 2)
    yield from (("", f"  {text}") for _, text in shown[:MOST_LINES_OF_AN_EVENT])
    if len(shown) > MOST_LINES_OF_AN_EVENT or start != event.text.strip():
        yield from lines("  … cut; `curate show` has more", width, DIM)


def draft(idea: Idea, width: int) -> Iterator[Line]:
    lesson = idea.lesson
    edit, row = idea.edit_of(lesson), lesson.row
    if warning := idea.guards_warning(lesson):
        yield from lines(f"Not written: {warning}", width, BAD)
    elif lesson.failure:
        yield from _problem("Not written", lesson.failure, width)
    if lesson.unread:
        yield from _problem(
            "Not read in full" if lesson.shown else "Not read", lesson.unread, width
        )
        yield from lines("The key l reads it again.", width)
    if lesson.state == "gone":
        yield from lines("It has been decided in the meantime.", width, WARN)
    elif row.reason:
        is_held = row.status == "needs_review"
        why = f"{'Held' if is_held else 'Staged'}: {row.reason.removeprefix('held: ')}"
        yield from lines(why, width, WARN if is_held else DIM)
    if not lesson.shown:
        is_coming = lesson.state == "waiting" and not lesson.unread
        yield from [BLANK, (DIM, "Reading…")] if is_coming else []
        return
    if lesson.state == "waiting" and (obstacle := idea.obstacle(lesson)):
        whose = "Your edit" if edit else "It"
        yield from lines(f"{whose} cannot be adopted: {obstacle}", width, BAD)
    if proposal := lesson.proposal:
        yield from lines(_place(proposal), width, DIM)
    yield BLANK
    if edit and proposal:
        yield from lines("Your edit of the draft", width, BOLD)
        yield from lines(f"kept in {edit.path}", width, DIM)
        if edit.proposal:
            old, new = (text_of(it).rstrip("\n").split("\n") for it in (proposal, edit.proposal))
            yield from _diff(islice(unified_diff(old, new), 3, None), width)
        yield from [BLANK, *lines("The diff before your edit", width, BOLD)]
    yield from _files(lesson.shown.diff, width, is_planned=not lesson.shown.obstacle)


def _place(proposal: Proposal) -> str:
    if proposal.path:
        return f"An edit of {proposal.path}, which stays a person's own"
    if not proposal.is_for_one_project:
        return "Loads in every project"
    return f"Loads in {proposal.cwd or 'one project'}"


def _problem(label: str, problem: Problem, width: int) -> list[Line]:
    hint = lines(problem.hint, width) if problem.hint else []
    return [*lines(f"{label}: {problem.message}", width, BAD), *hint, BLANK]


def _files(diff: str, width: int, is_planned: bool) -> Iterator[Line]:
    """With each file's name in place of its headers. Both names are shown if they differ."""
    if is_planned:
        diff = _STAMP.sub(lambda it: it[1] + (it[2] if it[3] else ""), diff)
    first, *parts = _HEADERS.split(diff)
    yield from _diff(first.split("\n") if first else [], width)
    for at in range(0, len(parts), 3):
        old, new, changes = parts[at : at + 3]
        yield from [BLANK] if at else []
        yield from lines(new if old in ("/dev/null", new) else f"{old} → {new}", width, BOLD)
        yield from _diff(changes.strip("\n").split("\n"), width)


def _diff(diff: Iterable[str], width: int) -> Iterator[Line]:
    for line in diff:
        sign = line[:1]
        if sign == "@":
            yield DIM, "⋯"
        else:
            for _, text in lines(line[1:], width - 2):
                yield _DIFF_STYLES.get(sign, ""), f"{sign} {text}"


def facts(lesson: Lesson) -> str:
    row, proposal = lesson.row, lesson.proposal
    what = row.kind
    if proposal:
        verb = {"create": "new", "update": "update of the", "merge": "merge into the"}
        what = f"{verb[proposal.action]} {proposal.kind} {proposal.name}"
        what = f"edit of {proposal.path}" if proposal.path else what
    where = f"{row.agent} on {lesson.host}" if lesson.host else row.agent
    return f"{where} · {row.id} · {row.runtime} · {what}"


def members(idea: Idea, width: int) -> list[Line]:
    """The agents side by side, from as early a one as leaves the present one in view."""
    tabs = [in_a_line(f"{it.row.agent}{_mark(idea, it)}", width // 2) for it in idea.lessons]
    label = f"{idea.at + 1}/{len(tabs)} "
    first, used = idea.at, len(label) + width_of(tabs[idea.at]) + 2
    while first and (used := used + width_of(tabs[first - 1]) + 2) <= width:
        first -= 1
    row, room = [(DIM, label)], width - len(label)
    for at, tab in islice(enumerate(tabs), first, None):
        text = clip(f"[{tab}]" if at == idea.at else f" {tab} ", room)
        row.append(("reverse" if at == idea.at else "", text))
        if (room := room - width_of(text)) <= 0:
            break
    return row


def _mark(idea: Idea, lesson: Lesson) -> str:
    if lesson.state != "waiting":
        return f": {outcome(lesson)}"
    if lesson.failure or lesson.unread:
        return ": failed"
    if lesson is idea.lesson:
        return ""
    if not lesson.shown:
        return ": reading"
    if idea.obstacle(lesson):
        return ": blocked"
    if lesson.draft == idea.lesson.draft:
        return ": same"
    return ": seen" if lesson.draft in idea.seen else ": differs"


def outcome(lesson: Lesson) -> str:
    if lesson.state == "gone" or not lesson.decision:
        return "already decided"
    return lesson.decision.action + ("ed" if lesson.state == "done" else "ing…")


def tally(queue: Queue, unanswered: str) -> str:
    done = [it.done.action for it in queue.lessons if it.state == "done" and it.done]
    counts = {
        "adopted": done.count("adopt"),
        "rejected": done.count("reject"),
        unanswered: len(queue.writing),
        "already decided": sum(it.state == "gone" for it in queue.lessons),
        "waiting": sum(it.state == "waiting" for it in queue.lessons),
    }
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def question(idea: Idea, width: int) -> str:
    """What `a` and `r` would do now. Where the names do not fit, they are counted."""
    named = _question(idea, lambda lessons: names(it.row.agent for it in lessons))
    if width_of(named) <= width:
        return named
    return _question(idea, lambda lessons: str(len(lessons)))


def _question(idea: Idea, whom: Callable[[Sequence[Lesson]], str]) -> str:
    lesson, adopts, rejects = idea.lesson, idea.to_adopt(), idea.to_reject()
    if lesson.state != "waiting":
        return f"{lesson.row.agent}: {outcome(lesson)}"
    if not lesson.may_decide:
        return "Deciding needs sudo."
    if not (adopts or idea.obstacle(lesson)):
        return f"Reject for {whom(rejects)}? To adopt, read to the end: Space scrolls."
    if not adopts:
        return f"Reject for {whom(rejects)}?"
    if idea.guards_warning(lesson):
        return f"The guard held your edit. Adopt it all the same for {whom(adopts)}?"
    if left := len(rejects) - len(adopts):
        return f"Adopt for {whom(adopts)}, leaving {left}? Or reject all {len(rejects)}?"
    return f"Adopt or reject for {whom(adopts)}?"
