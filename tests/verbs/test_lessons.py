"""Lessons are composed by the real night, with scripted replies; later sessions are made up."""

import time
import uuid

import pytest

from agentctl.core.times import now
from agentctl.store.journal.reviews import Review, mark_of, review_log
from agentctl.store.journal.verdicts import LessonName, Verdict, verdict_log
from agentctl.verbs.lesson_rows import QUIET_AFTER
from tests.support import lessons
from tests.support.dreaming import ANCHOR, Night, files_of, memory_reply
from tests.support.history import Past
from tests.support.learning import add_candidate, skill_reply
from tests.support.metrics import SELF
from tests.support.transcripts import ago, reply, user, write_claude

NAME = LessonName("memory", "claude", "append-only")


class Lived(Night):
    def __init__(self, box):
        super().__init__(box)
        assert self.compose(memory_reply(), kind="memory")["status"] == "composed"

    def session(self, text="Go on", is_read=True, cwd="/srv/app"):
        time.sleep(0.002)
        id, said = str(uuid.uuid4()), user(text, timestamp=now(), cwd=cwd)
        write_claude(self.box, said, reply("Done.", timestamp=now(), cwd=cwd), session=id)
        if is_read:
            events = self.box.items("sessions.show", session=id)
            marks = tuple(mark_of(it["timestamp"], it["event_id"]) for it in events)
            Past(self.box.home).add(
                review_log(self.box.home), Review(runtime="claude", events=marks)
            )
        return id

    def repeat(self, id="c-000001", cwd="/srv/app", **fields):
        session = self.session(f"Again: {ANCHOR}", cwd=cwd)
        fields = {"said_at": now(), **fields}
        add_candidate(self.box, id, kind="memory", session_id=session, cwd=cwd, **fields)
        return session

    def decide(self, id, status, **fields):
        time.sleep(0.002)
        verdict_log(self.box.home).append(Verdict(candidate=id, status=status, **fields))

    def night_passes(self):
        time.sleep(0.002)
        Past(self.box.home).dream(0)

    def row(self, *fields):
        [row] = self.box.items("lessons", kind="memory")
        return tuple(row[it] for it in fields or ("sessions", "repeats", "outcome"))

    def status(self):
        return " ".join(self.box.run("-o", "table", "status", "self").stdout.split())


@pytest.fixture
def lived(box):
    return Lived(box)


def test_each_lesson_is_listed_with_its_scope_and_nothing_is_written(lived):
    lived.learn("add-migration")
    before = files_of(lived.box.home)

    rows = lived.box.run("lessons").items

    fields = "name", "kind", "runtime", "scope", "project", "state", "sessions", "outcome"
    assert [tuple(row[it] for it in fields) for row in rows] == [
        ("add-migration", "skill", "claude", "everywhere", None, "active", 0, "too_early"),
        ("append-only", "memory", "claude", "project", "/srv/app", "active", 0, "too_early"),
    ]
    assert files_of(lived.box.home) == before


def test_quiet_takes_enough_sessions_in_scope_that_a_review_and_a_night_have_seen(lived):
    for _ in range(QUIET_AFTER - 1):
        lived.session()
    lived.session(is_read=False)
    lived.session(cwd="/srv/other")
    lived.night_passes()
    assert lived.row("sessions", "unread", "outcome") == (QUIET_AFTER, 1, "too_early")

    lived.session()
    assert lived.row("unread", "outcome") == (2, "too_early")
    assert lived.box.items("status")[0]["lessons"] == {"recurred": 0, "quiet": 0, "too_early": 1}

    lived.night_passes()
    assert lived.row("unread", "outcome") == (1, "quiet")
    assert "1 lesson in place: 1 quiet." in lived.status()


def test_a_repeat_is_said_later_in_scope_and_of_a_linked_idea(lived):
    lived.repeat(said_at=ago(days=3))
    lived.repeat(cwd="/srv/other")
    lived.repeat("c-reworded")
    assert lived.row() == (2, 0, "too_early")

    lived.decide("c-reworded", "covered", covered_by=NAME)
    lived.repeat()

    assert lived.row() == (3, 2, "recurred")
    assert "came back after append-only (2 of 3 sessions)" in lived.status()
    metrics = lived.box.run("status", "--prometheus").stdout
    assert f'agentctl_lessons{{{SELF},outcome="recurred"}} 1' in metrics


def test_a_rewording_starts_the_count_anew_and_keeps_the_earlier_repeats_in_sight(lived):
    lived.repeat()
    lived.decide("c-000001", "pending", covered_by=NAME)
    lived.model.script("compose", memory_reply(action="update", body="Always add a new file."))
    lived.run()
    if lived.candidate("c-000001")["status"] != "composed":
        lived.curate("adopt", "c-000001")

    assert lived.row("repeats", "earlier_repeats", "outcome") == (0, 1, "too_early")
    assert "EARLIER" in lived.box.run("-o", "table", "lessons").stdout


def test_a_withdrawn_session_counts_for_nothing(lived):
    session = lived.repeat()
    assert lived.row() == (1, 1, "recurred")
    lived.curate("withdraw", "--session", session)
    assert lived.row() == (0, 0, "too_early")


def test_an_excluded_project_gives_no_session_no_repeat_and_no_text(lived):
    lived.learn("add-migration")
    lived.repeat("c-add-migration", cwd="/srv/client")
    lived.session(cwd="/srv/client")

    def skill():
        [row] = lived.box.items("lessons", kind="skill")
        return row["sessions"], row["repeats"], row["description"]

    assert skill()[:2] == (2, 1)
    Past(lived.box.home).applied(1, AGENTCTL_EXCLUDE_PROJECTS="/srv/client")
    assert skill() == (0, 0, skill_reply()["description"])
    Past(lived.box.home).applied(1, AGENTCTL_EXCLUDE_PROJECTS="/srv/app")
    assert skill() == (2, 1, "(excluded)")


def test_a_lesson_that_is_edited_or_archived_says_so(lived):
    path = lived.learn("add-migration")
    lived.learn("other-one")
    path.write_text(path.read_text() + "Mine.\n")
    lived.curate("archive", "other-one")

    states = {it["name"]: it["state"] for it in lived.box.items("lessons", kind="skill")}

    assert states == {"add-migration": "edited", "other-one": "archived"}
    assert lived.box.items("status")[0]["lessons"]["too_early"] == 2


def test_status_opens_with_a_contradicted_lesson_until_a_person_decides(lived):
    lived.repeat("c-against", title="Edit migrations in place")
    lived.decide("c-against", "needs_review", contradicts=NAME)

    first = lived.status().partition("AGENT")[0]
    assert "append-only is contradicted" in first
    assert "agentctl curate reject self c-against" in first
    assert lived.row("repeats", "contradicted_by") == (0, ["c-against"])
    metrics = lived.box.run("status", "--prometheus").stdout
    assert f"agentctl_lessons_contradicted{{{SELF}}} 1" in metrics

    lived.curate("reject", "c-against")
    assert "contradicted" not in lived.status()


def test_a_description_is_redacted_and_stays_text_in_the_report(lived):
    key, path = "sk-ant-api03-" + "a1B2c3D4" * 10, lived.learn("add-migration")
    path.write_text(path.read_text().replace("Adds a schema", f"Adds <i>{key}</i>"))

    lived.box.run("report")

    page = (lived.box.workspace / "agentctl-report.html").read_text()
    section = page.partition('<section id="lessons">')[2].partition("</section>")[0]
    assert "append-only" in section and "Adds &lt;i&gt;[redacted" in section
    assert key not in page + lived.box.run("lessons").stdout


def test_a_reversal_that_a_night_staged_is_settled_by_the_command_that_status_gives(lived):
    said = "edit the applied migration in place"
    session = lived.session(f"From now on, {said}.")
    staged = lived.compose(
        memory_reply(action="update", description="Edit migrations", body="Edit it in place."),
        id="c-against",
        variables={"AGENTCTL_ADOPT": "review"},
        kind="memory",
        session_id=session,
        anchor=said,
        said_at=now(),
    )
    assert staged["status"] == "staged"
    assert "`agentctl curate adopt self c-against`" in lived.status().partition("AGENT")[0]

    lived.curate("adopt", "c-against")
    lived.repeat()

    assert "contradicted" not in lived.status()
    assert lived.row("description", "repeats", "earlier_repeats") == ("Edit migrations", 0, 0)


def test_a_project_or_a_time_counts_only_its_own_sessions_and_repeats(lived):
    box = lived.box
    lessons.write(box, "append-only", scope="everywhere")
    lived.session(cwd="/srv/other")
    lived.session()
    before = now()
    lived.repeat()

    def counted(**options):
        return [(it["sessions"], it["repeats"]) for it in box.items("lessons", **options)]

    assert counted() == [(3, 1)]
    assert counted(project="/srv/app") == [(2, 1)]
    assert counted(project="/srv/other") == [(1, 0)]
    assert counted(until=before) == [(2, 0)]
