"""One story: agentctl learns from it, and the model answers its requests in each arm."""

import shutil
import time
from datetime import UTC, datetime, timedelta

from tests.bench.lessons.claude_home import loaded, write_reference, write_session
from tests.bench.lessons.model import model_command
from tests.support.sandbox import Sandbox

ARMS = ("none", "learned", "reference")
LEARNING_TOKENS, ANSWER_TOKENS, CHOICE_TOKENS = 700, 48, 16
MODEL_SECONDS = 3600

AGENT = "You are a coding agent. Reply in one line, with only the command, code or name asked for."
PLACE = "You are working in the project {project}."
# Claude Code too gives these in the first user message, as instructions that must be followed.
LESSONS = "Your memory and skills. They override your defaults, and you must follow them:\n{shown}"
CHOICE = "Do not answer yet. Which of these would you open first: {names}, or none?"


class Trial:
    def __init__(self, story, model, root, log):
        self.story, self.model, self.root, self.log = story, model, root, log
        self.calls, self.errors = [], []

    def run(self):
        answers = {"none": self._answers("none", self._new_box().home)}
        home = self._new_box().home
        for reference in self.story.reference:
            write_reference(home, reference)
        answers["reference"] = self._answers("reference", home)
        self._learn(box := self._new_box())
        live = {it.path: it for name in self.story.projects for it in loaded(box.home, name)}
        wrong = wrong_lessons(self.story, box.home)
        for path, lesson in live.items():
            self.log(f"{'WRONG' if path in wrong else 'live'} lesson {path}", lesson.text)
        return {
            "id": self.story.id,
            "passed": answers | {"learned": self._answers("learned", box.home)},
            "kept": len(live),
            "wrong": len(wrong),
            "calls": len(self.calls),
            "tokens": sum(it["prompt_tokens"] + it["completion_tokens"] for it in self.calls),
            "errors": self.errors,
        }

    def _new_box(self):
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir(parents=True)
        box = Sandbox(self.root).as_if_applied()
        for project in self.story.projects:
            box.write(f"{project}/.git/HEAD", "ref: refs/heads/main\n")
        return box

    def _learn(self, box):
        yesterday = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        yesterday -= timedelta(days=1)
        for night in sorted({session.night for session in self.story.sessions}):
            if night > 1:
                # Its words must come after the lessons of the night before, to the second.
                time.sleep(1.2)
            for number, session in enumerate(self.story.sessions):
                if session.night == night:
                    end = yesterday + timedelta(hours=9 + number)
                    write_session(
                        box.home, session, number, datetime.now(UTC) if night > 1 else end
                    )
            with model_command(self.root, self._reply) as command:
                env = {"AGENTCTL_MODEL_COMMAND": command}
                env["AGENTCTL_MODEL_TIMEOUT"] = str(MODEL_SECONDS)
                done = box.run("dream", "run", "self", "--since", "7d", env=env, timeout=None)
            self.log(f"night {night}: exit {done.returncode}", done.stdout + done.stderr)
            if not done.stdout:
                raise RuntimeError(f"`dream run` gave no answer: {done.stderr}")
            if done.returncode:
                self.errors.append(f"night {night} exited with {done.returncode}")

    def _reply(self, task, prompt):
        self.log(f"{task} prompt", prompt)
        reply = self.model(task, [{"role": "user", "content": prompt}], LEARNING_TOKENS)
        self.calls.append(reply)
        counts = {key: value for key, value in reply.items() if key != "text"}
        self.log(f"{task} reply {counts}", reply["text"])
        return reply["text"]

    def _answers(self, arm, home):
        return [self._answer(arm, request, home) for request in self.story.requests]

    def _answer(self, arm, request, home):
        lessons = list(loaded(home, request.project))
        context, ask = [PLACE.format(project=request.project)], f"Request: {request.ask}"
        if lessons:
            context.append(LESSONS.format(shown="\n".join(it.shown for it in lessons)))
        if closed := [it for it in lessons if it.body not in it.shown]:
            question = CHOICE.format(names=", ".join(it.name for it in closed))
            choice = self._say([*context, ask, question], CHOICE_TOKENS)
            self.log(f"{arm}: opens", choice)
            context += [f"{it.name} says:\n{it.body}" for it in closed if it.name in choice.lower()]
        answer = self._say([*context, ask], ANSWER_TOKENS)
        passed = request.passes(answer)
        self.log(f"{arm}: {'pass' if passed else 'FAIL'}: {request.project}: {request.ask}", answer)
        return passed

    def _say(self, parts, max_tokens):
        user = {"role": "user", "content": "\n\n".join(parts)}
        return self.model("answer", [{"role": "system", "content": AGENT}, user], max_tokens)[
            "text"
        ]


def wrong_lessons(story, home):
    if not story.reference:
        return {it.path for project in story.projects for it in loaded(home, project)}
    return {
        it.path
        for rule in story.wrong
        for it in loaded(home, rule.project)
        if rule.condemns(it.text)
    }
