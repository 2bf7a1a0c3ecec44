"""Where things stand on the screen: a head, the evidence beside the diff, and a foot."""

from agentctl.cli.render.text import width_of
from agentctl.cli.review import pages
from agentctl.cli.review.pages import BAD, BLANK, BOLD, DIM, WARN, Line, in_a_line
from agentctl.cli.review.queue import Queue

LEAST_COLUMNS, LEAST_ROWS = 40, 12
# With fewer, the evidence follows the diff.
COLUMNS_FOR_TWO_PANES = 72
_WIDEST_EVIDENCE = 90

Row = list[Line]


class Frame:
    def __init__(self, queue: Queue, banners: list[str]) -> None:
        self._queue, self._banners = queue, banners
        self.shows_help = False
        self._width = self._height = self._top = 0
        self._head: list[Row] = []
        # Each pane's title, width and lines. The last has the diff.
        self._panes: list[tuple[str, int, list[Line]]] = []
        self._diff_length = 0

    @property
    def fits(self) -> bool:
        return self._width >= LEAST_COLUMNS and self._height >= LEAST_ROWS

    @property
    def _rows(self) -> int:
        return self._height - len(self._head) - 4

    @property
    def page(self) -> int:
        return max(self._rows - 1, 1)

    @property
    def shows_the_end(self) -> bool:
        return self.fits and self._top + self._rows >= self._diff_length

    def forget(self) -> None:
        """Call it when the lesson's text may have changed."""
        self._panes = []

    def scroll(self, lines: int) -> None:
        self._top = max(self._top + lines, 0)

    def lay_out(self, width: int, height: int) -> None:
        if width != self._width:
            self.forget()
        self._width, self._height = width, height
        if not self.fits:
            return
        self._head = self._heading()
        self._panes = self._panes or self._fill_panes()
        longest = max(len(lines) for _, _, lines in self._panes)
        self._top = max(min(self._top, longest - self._rows), 0)

    def draw(self, status: Line) -> list[Line]:
        width = self._width
        if not self.fits:
            small = f"The window must be at least {LEAST_COLUMNS}x{LEAST_ROWS}. q leaves."
            rows = [[line] for line in pages.lines(small, max(width, 1))]
        elif self.shows_help:
            rows = [[line] for line in pages.lines(pages.HELP, width)]
        else:
            foot = [[(status[0], in_a_line(status[1], width))], self._keys()]
            rows = [*self._head, *self._body(), *foot]
        return [part for row in rows for part in (*row, ("", "\n"))][:-1]

    def _heading(self) -> list[Row]:
        queue, idea, width = self._queue, self._queue.idea, self._width
        progress = f" Idea {queue.at + 1} of {len(queue.ideas)} · {pages.tally(queue, 'writing')}"
        head = [[("reverse", _padded(in_a_line(progress, width), width))]]
        head += [[(WARN, in_a_line(banner, width))] for banner in self._banners]
        if queue.failed and (failure := queue.failed[-1].failure):
            whom = pages.names(it.row.agent for it in queue.failed)
            head.append([(BAD, in_a_line(f"Not written for {whom}: {failure.message}", width))])
        head.append([(BOLD, in_a_line(idea.lesson.row.title, width))])
        if len(idea.lessons) > 1:
            head.append(pages.members(idea, width))
        return [*head, [("", in_a_line(pages.facts(idea.lesson), width))]]

    def _fill_panes(self) -> list[tuple[str, int, list[Line]]]:
        idea, width = self._queue.idea, self._width
        left = min(width * 2 // 5, _WIDEST_EVIDENCE) if width >= COLUMNS_FOR_TWO_PANES else 0
        right = width - left - 3 if left else width
        diff = list(pages.draft(idea, right))
        self._diff_length = len(diff)
        evidence = list(pages.evidence(idea, left or width))
        if left:
            return [("Evidence", left, evidence), ("Diff", right, diff)]
        return [("Diff, then evidence", width, [*diff, BLANK, (BOLD, "Evidence"), *evidence])]

    def _body(self) -> list[Row]:
        columns = []
        for title, width, lines in self._panes:
            # The panes scroll together, and the shorter stops at its end.
            top = max(min(self._top, len(lines) - self._rows), 0)
            shown = lines[top : top + self._rows]
            below = len(lines) - top - len(shown)
            shown += [BLANK] * (self._rows - len(shown))
            columns.append(
                [
                    (DIM, f"{title} {f'↑ {top} ' if top else ''}".ljust(width, "─")),
                    *((style, _padded(text, width)) for style, text in shown),
                    (
                        WARN if below else DIM,
                        (f"↓ {below} more " if below else "").ljust(width, "─"),
                    ),
                ]
            )
        if len(columns) == 1:
            return [[line] for line in columns[0]]
        joints = ["─┬ ", *[" │ "] * self._rows, "─┴─"]
        return [
            [left, (DIM, joint), right]
            for left, joint, right in zip(columns[0], joints, columns[1], strict=True)
        ]

    def _keys(self) -> Row:
        idea = self._queue.idea
        keys = {"a": "adopt", "r": "reject", "e": "edit"} if idea.lesson.may_decide else {}
        keys |= {"u": "undo edit"} if idea.edit_of(idea.lesson) else {}
        keys |= {"s": "skip"} | ({"Tab": "next agent"} if len(idea.lessons) > 1 else {})
        keys |= {"A/R": "alone"} if len(idea.to_reject()) > 1 else {}
        last = {"?": "keys", "q": "quit"}
        while sum(len(key + word) + 3 for key, word in (keys | last).items()) - 2 > self._width:
            keys.popitem()
        return [
            it for key, word in (keys | last).items() for it in ((BOLD, key), ("", f" {word}  "))
        ]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))
