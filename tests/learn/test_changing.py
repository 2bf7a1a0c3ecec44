"""How the night changes a lesson, and keeps each project's lessons to that project."""

import json
import re

import pytest

from agentctl.core.problems import Problems
from agentctl.learn.compose.run import compose
from agentctl.learn.lessons.learned import Learned
from agentctl.store.journal.verdicts import LessonName, Verdict, verdict_log, verdict_on
from tests.support.learning import BODY, ScriptedModel, add_candidate, learner_of, skill_reply
from tests.support.transcripts import ago, call, reply, result, user, write_claude

INDENT = LessonName("memory", "claude", "indent")


def memory(text, name="indent", action="create", **more):
    return {"action": action, "name": name, "description": text, "body": text, **more}


class Desk:
    def __init__(self, box):
        self.box, self.model, self.count = box, ScriptedModel(box), 0

    def said(self, words, hours=1, project="app", by=user, kind="memory", id=None, **fields):
        """A session with the words, and its candidate."""
        self.count += 1
        session, at = f"session-{self.count:03}", ago(hours=hours)
        (cwd := self.box.home / project).mkdir(exist_ok=True)
        record = by(words, timestamp=at, cwd=str(cwd), **fields)
        folder = re.sub(r"[^A-Za-z0-9]", "-", str(cwd))
        self.box.write(f".claude/projects/{folder}/{session}.jsonl", json.dumps(record) + "\n")
        where = {"session_id": session, "cwd": str(cwd), "said_at": at}
        idea = {"kind": kind, "title": words, "idea": words, "anchor": words}
        self.id = add_candidate(self.box, id or f"c-{self.count}", **where, **idea)
        return self

    def compose(self, *replies, **variables):
        self.model.script("compose", *replies)
        learner = learner_of(self.box, **variables)
        list(compose(learner))
        assert not learner.problems.errors
        return verdict_on(self.box.home, self.id, Problems("self"))

    def live(self):
        return {key.name: it.description for key, it in self.lessons().items()}

    def lessons(self):
        return Learned(learner_of(self.box)).live

    def prompt(self):
        return self.model.calls("compose")[-1]["prompt"]


@pytest.fixture
def desk(box):
    desk = Desk(box)
    assert desk.said("Use tabs.", hours=5).compose(memory("Tabs")).status == "composed"
    return desk


@pytest.mark.parametrize(
    "change",
    [memory("Spaces", action="update"), memory("Spaces"), memory("Spaces", "Indent", "update")],
)
def test_later_words_in_another_language_reverse_a_lesson(desk, box, change):
    verdict = desk.said("请用空格缩进").compose(change)
    assert '"description":"Tabs"' in desk.prompt()
    assert (verdict.status, verdict.contradicts) == ("composed", INDENT)
    assert desk.live() == {"indent": "Spaces"}
    assert box.run("curate", "rollback", "self", "indent").returncode == 0
    assert desk.live() == {"indent": "Tabs"}


def test_under_review_a_reversal_waits_and_names_what_it_contradicts(desk, box):
    verdict = desk.said("Spaces!").compose(memory("Spaces"), AGENTCTL_ADOPT="review")
    assert (verdict.status, verdict.contradicts) == ("staged", INDENT)
    assert desk.live() == {"indent": "Tabs"}
    box.run("curate", "adopt", "self", desk.id)
    assert verdict_on(box.home, desk.id, Problems("self")).contradicts == INDENT
    assert desk.live() == {"indent": "Spaces"}


@pytest.mark.parametrize(
    "source",
    [{"by": reply}, {"by": lambda text, **it: result("t", text, **it)}, {"entrypoint": "sdk-cli"}],
    ids=["agent", "tool", "script"],
)
def test_no_other_words_change_a_lesson_unseen(desk, source):
    verdict = desk.said("Use spaces.", **source).compose(memory("Spaces", action="update"))
    assert (verdict.status, verdict.contradicts) == ("staged", None)
    assert desk.live() == {"indent": "Tabs"}


def test_the_guard_holds_a_reversal_too(desk):
    verdict = desk.said("Spaces!").compose(memory("See https://a.test/spaces"))
    assert (verdict.status, verdict.contradicts) == ("needs_review", INDENT)


def test_the_latest_words_of_a_backlog_win(desk):
    desk.said("Two spaces.", hours=2).said("Four spaces.", hours=3).said("Eight.", hours=9)
    desk.compose(memory("Two"), memory("Four"), memory("Eight"))
    assert desk.live() == {"indent": "Two"}


def test_a_lesson_is_as_new_as_the_last_time_that_it_was_said(desk):
    verdict = desk.said("Tabs again.", hours=1).compose({"action": "covered"})
    assert (verdict.status, verdict.covered_by) == ("covered", INDENT)
    assert "later evidence" in desk.said("Spaces.", hours=3).compose(memory("Spaces")).reason
    assert desk.live() == {"indent": "Tabs"}


def test_a_skill_is_updated_at_the_cap_and_a_new_one_is_asked_about_once(desk):
    desk.said("Migrate so.", hours=4, kind="skill").compose(skill_reply())
    change = skill_reply(action="update", body=BODY.replace("Never", "Always") + "More.")
    full = {"DREAM_MAX_SKILLS": "1"}
    assert desk.said("No, thus.", kind="skill").compose(change, **full).status == "composed"
    assert desk.said("Other.", kind="skill").compose(skill_reply("b"), **full).status == "pending"
    calls = len(desk.model.calls())
    assert "max_skills" in desk.compose(skill_reply("b"), **full).reason
    assert len(desk.model.calls()) == calls


@pytest.mark.parametrize(
    ("answer", "status", "text"),
    [
        (memory("Always tabs", action="update"), "composed", "Always tabs"),
        (memory("Always tabs", "another-name"), "composed", "Always tabs"),
        (memory("Tabs", action="update"), "needs_review", "Tabs"),
        ({"action": "covered", "name": "indent"}, "needs_review", "Tabs"),
    ],
)
def test_trouble_that_came_back_is_reworded_or_sent_to_a_person(desk, box, answer, status, text):
    desk.said("I said tabs!", id="c-1")
    verdict_log(box.home).append(Verdict(candidate="c-1", status="pending", covered_by=INDENT))
    verdict = desk.compose(answer)
    assert "'indent' was loaded, and yet" in desk.prompt()
    assert (verdict.status, verdict.contradicts, desk.live()) == (status, None, {"indent": text})


def test_another_projects_memory_is_neither_shown_nor_changed(desk, box):
    (lesson,) = desk.lessons().values()
    box.write(lesson.path.with_name("deal.md"), "---\nname: deal\n---\nIndent the quince.")
    box.write(box.workspace / "CLAUDE.md", "Indent the medlar.")
    asks = {"action": "query", "verb": "mem", "options": {}}
    desk.said("Indent with spaces.", project="web").compose(asks, memory("Spaces", action="update"))
    assert not re.search("Tabs|quince|medlar", desk.prompt())
    assert desk.live() == {"indent": "Tabs", "indent-web": "Spaces"}
    desk.said("Indent well.").compose({"action": "reject"})
    assert "quince" in desk.prompt() and "Spaces" not in desk.prompt()


def test_one_projects_exception_leaves_the_rule_for_the_others(desk):
    desk.said("Tabs everywhere.", hours=3).compose(memory("Tabs", scope="everywhere"))
    desk.said("Spaces here.", project="web").compose(memory("Spaces", scope="project"))
    scopes = {it.description: bool(it.project) for it in desk.lessons().values()}
    assert scopes == {"Tabs": False, "Spaces": True}


@pytest.mark.parametrize(
    ("slip", "name"),
    [
        (memory("Lint", "Lint First"), "lint-first"),
        (memory("Lint", "Prüfe_zuerst"), "prufe-zuerst"),
        (memory("Lint", "先检查"), "lesson-[0-9a-f]{6}"),
        (memory("Lint", "lint", "update"), "lint"),
        ({"action": "create", "description": "Lint first", "type": "rule"}, "lint-first"),
    ],
)
def test_a_harmless_slip_loses_no_lesson(desk, slip, name):
    assert desk.said("Lint.").compose(slip).status == "composed"
    assert re.fullmatch(name, *desk.live().keys() - {"indent"})


def test_a_persons_file_is_not_updated_under_any_spelling(desk, box):
    mine = box.write(".claude/CLAUDE.md", "Use tabs.")
    verdict = desk.said("Spaces.").compose(memory("Spaces", "claude.md", "update"))
    assert (verdict.status, verdict.proposal) == ("needs_review", None)
    assert mine.read_text() == "Use tabs."


def test_one_fact_need_not_be_padded_into_a_skill(desk):
    desk.said("Lint.", kind="skill").compose(memory("Lint", "lint", kind="memory"))
    assert {key.kind for key in desk.lessons()} == {"memory"} and "lint" in desk.live()


def test_evidence_runs_on_until_the_matter_is_settled_and_keeps_the_arguments(box):
    def edit(path, text):
        return call("e", "Edit", {"file_path": path, "new_string": text}), result("e", "ok")

    padding = [f"let value{n} = {n};" for n in range(90)]
    write_claude(
        box,
        user("Unrelated medlars."),
        user("Los grises se ven iguales."),
        *edit("theme.ts", "\n".join([*padding[:45], "palette = indices256", *padding[45:]])),
        user("¡Nada de indices256!"),
        *(event for _ in range(100) for event in edit("theme.ts", "rgb")),
        user("Sigue igual, y ya he reiniciado el terminal dos veces sin que cambie nada."),
        *edit("theme.ts", "contrast = 1"),
        user("Era el contraste. Ahora escribe la guía de instalación para los usuarios nuevos."),
        *edit("guide.md", "quinces"),
        user("Añade peras."),
    )
    add_candidate(box, kind="memory", anchor="Nada de indices256")
    (model := ScriptedModel(box)).script("compose", {"action": "reject"})

    list(compose(learner_of(box)))

    prompt = model.calls()[0]["prompt"]
    assert all(it in prompt for it in ("palette = indices256", "Sigue igual", "Era el contraste"))
    assert not re.search("medlars|quinces|peras", prompt)
    assert len(prompt.encode()) < 3600


def test_evidence_runs_on_when_the_program_that_failed_is_tried_again(box):
    model, wrong = ScriptedModel(box), "It is the cache, so always clear that first."
    write_claude(
        box,
        user("Fix the build."),
        call("a", "Bash", {"command": "make"}),
        result("a", "cc: not found", is_error=True),
        user(wrong),
        call("b", "Bash", {"command": "rm -r .cache"}),
        user("Have a look at the other settings of the compiler too, whichever you like."),
        call("c", "Read", {"file_path": "/srv/cc.cfg"}),
        user("Now build everything from the start, and tell me what comes of it all."),
        call("d", "Bash", {"command": "cd src && make clean all"}),
        user("Das war es nicht, es lag am PATH."),
    )
    add_candidate(box, kind="memory", anchor=wrong)
    model.script("compose", {"action": "reject"})

    list(compose(learner_of(box)))

    assert "es lag am PATH" in model.calls()[0]["prompt"]


@pytest.mark.parametrize(
    ("category", "status"),
    [("rule", "composed"), ("Once", "needs_review"), ("chat", "needs_review"), (None, "composed")],
)
def test_a_draft_of_what_the_model_calls_no_rule_waits_for_a_person(box, category, status):
    desk = Desk(box).said("Skip the checks today.")
    assert desk.compose(memory("Skip the checks", category=category)).status == status
    assert '<said>\n"Skip the checks today."\n' in desk.prompt()
    assert bool(desk.live()) == (status == "composed")


@pytest.mark.parametrize(
    ("text", "names"),
    [("Open pull requests against next", ["base"]), ("Squash each merge", ["base", "other"])],
)
def test_an_update_under_a_new_name_changes_only_a_lesson_that_is_like_it(box, text, names):
    desk = Desk(box).said("Open pull requests against main.", hours=5)
    desk.compose(memory("Open pull requests against main", "base"))

    desk.said("From now on pull requests go against next.").compose(memory(text, "other", "update"))

    assert "'base' may be on this subject" in desk.prompt()
    assert sorted(desk.live()) == names and desk.live()[names[-1]] == text


def test_a_name_and_a_scope_in_a_models_own_spelling_are_understood(box):
    desk = Desk(box).said("Branches start with wip/.")
    assert desk.compose(memory("Use wip/", "wip/", scope="Every project")).status == "composed"
    assert [(key.name, it.project) for key, it in desk.lessons().items()] == [("wip", None)]
