"""The screen and its keys."""

import asyncio
from collections.abc import Callable, Hashable, Sequence

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput

from agentctl.cli.review import editing, pages
from agentctl.cli.review.errands import Errands
from agentctl.cli.review.frame import Frame
from agentctl.cli.review.pages import BAD, BOLD, DIM, WARN, Line
from agentctl.cli.review.queue import Lesson, Queue
from agentctl.core.errors import AgentctlError
from agentctl.core.figures import counted

# How long a lesson must have stood on the screen to count as seen.
SECONDS_TO_SEE = 0.3
# After a deciding key. A key that is held down starts to repeat within 0.66 s by default.
SECONDS_TO_LET_GO = 0.75
_FAR = 10**9
_TOO_SOON = "That key came too soon, and decided nothing."


class Screen:
    def __init__(self, queue: Queue, errands: Errands, banners: list[str]) -> None:
        self._queue, self._errands = queue, errands
        self._frame = Frame(queue, banners)
        self._notice = ""
        self._is_leaving = self._is_editing = False
        # What is on the screen, and whether it has been there for long enough to be decided.
        self._view: Hashable = None
        self._is_asking = False
        self._delay = SECONDS_TO_SEE
        self._timer: asyncio.TimerHandle | None = None
        # Those for whom a reason is being typed.
        self._rejecting: Sequence[Lesson] = ()
        self._reason = Buffer(multiline=False)
        is_typing = Condition(lambda: bool(self._rejecting))
        self._page = Window(FormattedTextControl(self._draw, focusable=True, show_cursor=False))
        prompt = Window(BufferControl(self._reason, [BeforeInput("Why? ", BOLD)]), height=1)
        self._app: Application[None] = Application(
            Layout(HSplit([self._page, ConditionalContainer(prompt, is_typing)])),
            key_bindings=self._keys(is_typing),
            full_screen=True,
            after_render=lambda _: self._start_timer(),
        )
        # How long Esc waits for the rest of a sequence.
        self._app.ttimeoutlen = 0.1

    def run(self) -> None:
        self._app.run(pre_run=self._changed, set_exception_handler=False)

    def _keys(self, is_typing: Condition) -> KeyBindings:
        keys, queue, frame = KeyBindings(), self._queue, self._frame

        def bind(names: str, action: Callable[[], object], typing: bool = False) -> None:
            def handle(_: KeyPressEvent) -> None:
                self._notice = ""
                if frame.shows_help:
                    frame.shows_help = False
                elif not self._is_editing and (not self._is_leaving or names == "c-c"):
                    action()
                self._changed()

            for name in names.split():
                keys.add(name, filter=is_typing if typing else ~is_typing, eager=True)(handle)

        bind("a", lambda: self._adopt(alone=False))
        bind("A", lambda: self._adopt(alone=True))
        bind("r", lambda: queue.reject(found) if (found := self._to_decide(False)) else None)
        bind("R", lambda: queue.reject(found) if (found := self._to_decide(True)) else None)
        bind("w", lambda: self._ask_why(self._to_decide(False)))
        bind("W", lambda: self._ask_why(self._to_decide(True)))
        bind("enter", self._reject_with_reason, typing=True)
        bind("escape c-c", lambda: self._ask_why(()), typing=True)
        bind("e", self._start_editing)
        bind("u", self._drop_edit)
        bind("s", queue.skip)
        bind("l", self._read_again)
        bind("tab", lambda: queue.move_within(1))
        bind("s-tab", lambda: queue.move_within(-1))
        bind("right", lambda: queue.move(1))
        bind("left", lambda: queue.move(-1))
        bind("down j", lambda: frame.scroll(1))
        bind("up k", lambda: frame.scroll(-1))
        bind("pagedown space", lambda: frame.scroll(frame.page))
        bind("pageup b", lambda: frame.scroll(-frame.page))
        bind("end G", lambda: frame.scroll(_FAR))
        bind("home g", lambda: frame.scroll(-_FAR))
        bind("?", lambda: setattr(frame, "shows_help", True))
        bind("q", self._leave)
        bind("c-c", self._leave)
        # Pasted text must not be taken for keys.
        bind(Keys.BracketedPaste.value, lambda: None)
        keys.add(Keys.Any, filter=Condition(lambda: frame.shows_help))(
            lambda _: setattr(frame, "shows_help", False)
        )
        return keys

    def _changed(self) -> None:
        """After each key, and each answer from a host."""
        if self._app.is_done or self._is_editing:
            return
        self._errands.start(self._answered)
        if not self._rejecting and (
            self._queue.is_finished or (self._is_leaving and not self._queue.writing)
        ):
            self._app.exit()
        self._note_view()
        self._app.invalidate()

    def _answered(self) -> None:
        self._frame.forget()
        self._changed()

    def _note_view(self) -> None:
        idea = self._queue.idea
        lesson = idea.lesson
        view = (lesson, lesson.draft, lesson.state, idea.edit_of(lesson), self._frame.shows_help)
        if view != self._view:
            self._view = view
            self._frame.forget()
            self._frame.scroll(-_FAR)
            self._stop_asking()

    def _stop_asking(self) -> None:
        self._is_asking = False
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _start_timer(self) -> None:
        """A timer and not a clock: keys that piled up in a stall come first, and cancel it."""
        if not (self._is_asking or self._timer or self._frame.shows_help or self._is_editing):
            self._timer = asyncio.get_running_loop().call_later(self._delay, self._ask)

    def _ask(self) -> None:
        lesson = self._queue.idea.lesson
        if (lesson.shown or lesson.unread or lesson.state != "waiting") and self._frame.fits:
            self._is_asking, self._delay = True, SECONDS_TO_SEE
            self._notice = "" if self._notice == _TOO_SOON else self._notice
            self._app.invalidate()
        self._timer = None

    def _to_decide(self, alone: bool) -> list[Lesson]:
        idea, was_asking = self._queue.idea, self._is_asking
        if was_asking and (idea.lesson.state != "waiting" or not idea.lesson.may_decide):
            return []
        self._stop_asking()
        self._delay = SECONDS_TO_LET_GO
        if not was_asking:
            self._notice = _TOO_SOON
        return idea.to_reject(alone) if was_asking else []

    def _adopt(self, alone: bool) -> None:
        idea = self._queue.idea
        if self._is_asking and not idea.to_adopt(alone):
            if obstacle := idea.obstacle(idea.lesson):
                self._notice = f"It cannot be adopted: {obstacle}"
            elif idea.lesson.may_decide and idea.lesson.state == "waiting":
                self._notice = "It was held, so read it to its end first: Space scrolls."
        elif self._to_decide(alone):
            self._queue.adopt(idea.to_adopt(alone))

    def _ask_why(self, lessons: Sequence[Lesson]) -> None:
        self._rejecting = lessons
        self._reason.reset()
        self._app.layout.focus(self._reason if lessons else self._page)

    def _reject_with_reason(self) -> None:
        waiting = [it for it in self._rejecting if it.state == "waiting"]
        self._queue.reject(waiting, self._reason.text.strip() or None)
        self._ask_why(())
        self._delay = SECONDS_TO_LET_GO

    def _start_editing(self) -> None:
        lesson = self._queue.idea.lesson
        if not lesson.may_decide:
            self._notice = "Editing needs sudo."
        elif lesson.state == "waiting" and lesson.proposal:
            self._is_editing = True
            self._stop_asking()
            self._app.create_background_task(self._edit())

    async def _edit(self) -> None:
        idea = self._queue.idea
        draft, proposal = idea.lesson.draft, idea.lesson.proposal
        assert proposal
        earlier = idea.edits.get(draft)
        try:
            edit = await run_in_terminal(lambda: editing.edit(proposal, earlier), in_executor=True)
            idea.set_edit(draft, edit)
        except (AgentctlError, OSError) as error:
            self._notice = f"Not edited: {error}"
        self._is_editing = False
        self._answered()

    def _drop_edit(self) -> None:
        idea = self._queue.idea
        if idea.lesson.state == "waiting" and (edit := idea.edit_of(idea.lesson)):
            editing.discard(edit.path)
            idea.set_edit(idea.lesson.draft, None)

    def _read_again(self) -> None:
        if (lesson := self._queue.idea.lesson).state == "waiting":
            self._queue.was_read(lesson, None, None)
            self._frame.forget()

    def _leave(self) -> None:
        if self._is_leaving:
            self._app.exit()
        self._is_leaving = True

    def _draw(self) -> FormattedText:
        size = self._app.output.get_size()
        self._frame.lay_out(size.columns, size.rows - bool(self._rejecting))
        idea = self._queue.idea
        is_held = idea.lesson.row.status == "needs_review"
        is_read = self._frame.shows_the_end or not is_held
        if self._is_asking and idea.lesson.shown and is_read:
            idea.seen.add(idea.lesson.draft)
        return FormattedText(self._frame.draw(self._status(size.columns)))

    def _status(self, width: int) -> Line:
        queue, idea = self._queue, self._queue.idea
        if self._rejecting:
            whom = pages.names(it.row.agent for it in self._rejecting)
            return BOLD, f"Enter rejects it for {whom}. Esc goes back."
        if self._is_leaving:
            writes = counted(len(queue.writing), "decision")
            return WARN, f"Waiting for {writes} to be written. Ctrl-C leaves at once."
        if self._notice:
            return BAD, self._notice
        if not self._is_asking:
            return DIM, ""
        return BOLD, pages.question(idea, width)
