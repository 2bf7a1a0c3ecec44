"""The report's figures, its file, and its page in a real Chromium."""

import shutil
import stat

import msgspec
import pytest
from msgspec import inspect
from playwright.sync_api import sync_playwright

from agentctl.core.home import Home
from agentctl.core.problems import Problem
from agentctl.report import write_report
from agentctl.report.charts import drawing
from agentctl.store.thinking import Thought
from agentctl.verbs.answer import Answer
from agentctl.verbs.report_rows import ReportRow
from agentctl.verbs.table import answer, make_query
from tests.support.dreaming import ANCHOR, files_of
from tests.support.history import THOUGHTS, Past, days_ago, live_as_a_fleet
from tests.support.jobs import NO_CREDIT, ran, schedule
from tests.support.system import require
from tests.support.transcripts import PROJECT
from tests.support.working import spend, work_as_a_fleet

KEY = "ghp_" + "a1B2" * 9
HOSTILE = (
    "\"'></title></style></svg></code><script>document.title='owned'</script>"
    "<img src=x onerror=alert(1)><a href=x>{{7*7}}</a>`<i>`\u202e"
)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    require(program := shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        # No name resolves, so the browser reaches nothing, whatever a page or it may try.
        flags = [*QUIET, "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of an answer, and holds that it fetches nothing and breaks no policy."""
    events, path = [], tmp_path / "report.html"

    def show(answer=None, width=1280, **options):
        write_report(path, answer)
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.on("request", lambda it: it.url == path.as_uri() or events.append(it.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        assert events == []
        return page

    yield show
    for context in browser.contexts:
        context.close()


def report_of(*homes):
    query = make_query("report", {})
    parts = [answer(Home(agent=it.name, path=it, workspace=it, env={}), query) for it in homes]
    parts[0].items = [part.items[0] for part in parts]
    return parts[0]


def with_everything(home, text):
    past = Past(home)
    past.applied(10)
    past.skill(5, "learned", anchor=text, description=text)
    past.mark(2, "learned", "used", uses=1)
    past.candidate(1, text, status="needs_review", reason=text)
    past.refusals(1, [text])
    past.thought(1, text, [(0, "kept", 0.5, text)], insight=text, crash="KeyError")
    past.dream(0, "failed", "internal", text)
    for days in (0.2, 0.1):
        past.call(days, error=text)
    schedule(home, sync="0 0 29 2 *")
    ran(home, "sync", 5, "failed", text)
    spend(home, 1, "paid", job="sync", output=10, model=text, cwd=text)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_figures_are_those_of_the_journal(box, past):
    past.skill(100, "old", noticed=101)
    past.mark(60, "old", "used", uses=2)
    past.mark(30, "old", "stale")
    past.archive(1, "old")
    for days, task, tokens in ((200, "review", 9), (3, "review", 10), (3, "judge", 200)):
        past.call(days, task, tokens)
    for message in ("HTTP 401 in /a/1", "HTTP 401 in /b/2", "HTTP 429 in /a/1"):
        past.review(2, "model_failed", message)
    past.review(1, "internal", "unexpected KeyError: 'x'")
    past.refusals(4, ["git push origin a", "git push origin b"])

    [row] = box.items("report")
    [life] = row["skills"]
    assert [it["what"] for it in life["milestones"]] == ["noticed", "create", "stale", "archive"]
    assert (life["state"], life["uses"], life["anchor"]) == ("archived", 2, "never do that")
    days = {day["date"]: day for day in row["days"]}
    assert days[days_ago(3)[:10]]["tokens"] == {"review": 10, "tune": 200}
    assert days[days_ago(60)[:10]]["used"] == days[days_ago(100)[:10]]["composed"] == 1
    assert sum(it["tokens"] for it in row["spend"]) == 210
    assert row["lanes"] == [{"lane": "headless", "cause": "unattended", "count": 2}]
    errors = [(it["type"], it["count"]) for it in row["errors"]]
    assert errors == [("model_failed", 2), ("model_failed", 1), ("KeyError", 1)]


def test_spend_and_jobs_add_up_over_agents(tmp_path, show):
    ada, bob = tmp_path / "ada", tmp_path / "bob"
    # Sonnet's output costs $15 a million, and Haiku's $5.
    spend(ada, 200, "too-old", output=10**6)
    spend(ada, 3, "a", output=10**6, cwd="/srv/api")
    spend(ada, 1, "b", job="sync", output=10**6, cwd="/srv/web", model="claude-haiku-4-5")
    spend(bob, 3, "c", output=2 * 10**6, cwd="/srv/api")
    spend(bob, 1, "d", output=10**6, cwd="/srv/web", model="house-7b")
    schedule(ada, days=0, backup="0 0 29 2 *", sync="0 0 29 2 *")
    for minutes, status in ((40, "ok"), (30, "skipped"), (20, "timeout"), (10, "failed")):
        ran(ada, "sync", minutes, status, NO_CREDIT)

    page = show(report_of(ada, bob))

    def listed(place):
        return [" ".join(it.split()) for it in page.locator(f"{place} li").all_inner_texts()]

    assert "Spent, at least\n$50.00" in page.inner_text(".tiles")
    days = page.locator("#by-day title").all_text_contents()
    assert [it.split(": ")[1] for it in days] == ["$45.00", "$5.00"]
    assert listed("#by-project") == [
        "/srv/api $45.00 3M tokens · 2 sessions",
        "/srv/web $5.00 + unpriced 2M tokens · 2 sessions",
    ]
    assert listed("#by-model")[1:] == [
        "claude-haiku-4-5 $5.00 1M tokens · 1 session",
        "house-7b unpriced 1M tokens · 1 session",
    ]
    assert [it.split()[:2] for it in listed("#by-agent")] == [["bob", "$30.00"], ["ada", "$20.00"]]
    sync, backup = listed("#jobs")
    assert sync.startswith("failing sync") and sync.endswith(
        f"{NO_CREDIT} 2 failed of 3 runs $5.00"
    )
    assert backup.startswith("not run yet backup")


def test_spend_that_was_not_all_counted_says_so(tmp_path, show):
    homes = [tmp_path / name for name in ("ada", "old")]
    for home in homes:
        spend(home, 1, "paid", output=10**6)
    (homes[0] / PROJECT / "loop.jsonl").symlink_to("loop.jsonl")
    fleet = report_of(*homes)
    fleet.items[1].work_spend = None

    page = show(fleet)

    assert "Spent, at least\n$15.00" in page.inner_text(".tiles")
    assert "not all sessions of ada" in page.inner_text("#spend")
    assert "Not counted: old" in page.inner_text("#spend")
    assert "the jobs of old" in page.inner_text("#jobs")


def test_spend_and_jobs_say_which_agents_did_not_answer(tmp_path, show):
    spend(home := tmp_path / "ada", 1, "paid", output=10**6)
    fleet = report_of(home)
    fleet.errors.append(Problem("far", "unreachable", "cannot reach its host", "try again"))

    page = show(fleet)

    assert "Spent, at least\n$15.00" in page.inner_text(".tiles")
    for section in ("#spend", "#jobs"):
        assert "far, which did not answer" in page.inner_text(section)


def test_a_refusal_shows_every_rule_that_it_lacks(box, past, show):
    past.refusals(1, ["git push origin a && npm publish"])
    rules = "Bash(git push origin a) and Bash(npm publish) would allow it"
    assert rules in show(report_of(box.home)).inner_text("#refusals")


def test_a_skill_of_a_real_night_is_traced_to_its_evidence(box, night):
    night.learn("add-migration")
    [row] = box.items("report")
    assert (row["skills"][0]["anchor"], row["spend"][0]["calls"]) == (ANCHOR, 1)


def test_the_file_is_private_even_over_an_open_one_and_holds_no_secret(box):
    with_everything(box.home, f"use {KEY} here")
    before, path = files_of(box.home), box.write(box.workspace / "agentctl-report.html", "old")
    path.chmod(0o644)
    done = box.run("report")
    assert (done.returncode, stat.S_IMODE(path.stat().st_mode)) == (0, 0o600)
    assert "[redacted:" in path.read_text() and KEY not in path.read_text() + done.stdout
    assert (files_of(box.home), list(box.workspace.iterdir())) == (before, [path])


def test_it_is_not_written_through_a_link_or_into_a_missing_folder(box):
    target = box.write("precious", "mine")
    (box.workspace / "link").symlink_to(target)
    assert box.run("report", "--file", "link").returncode == 2
    assert target.read_text() == "mine"
    assert box.run("report", "--file", "no/such").json()["errors"][0]["code"] == "cannot_write"


def test_no_two_thoughts_are_drawn_in_one_place():
    thoughts = [
        Thought(id=id, parent=parent, state=state, confidence=sure, text=text)
        for id, (parent, state, sure, text) in enumerate([*THOUGHTS, (2, "weak", 0, "Back")], 1)
    ]
    nodes = drawing(thoughts).nodes
    assert len({(node.x, node.y) for node in nodes}) == 7
    assert [node.thought.id for node in nodes if node.is_best] == [3, 5, 6]


def test_hostile_transcript_text_stays_text(box, show):
    with_everything(box.home, HOSTILE)
    page = show(width=360)
    assert page.locator("script, img, i, main a").count() == 0
    for section in ("needs", "by-project", "by-model", "jobs", "skills", "thinking", "errors"):
        assert HOSTILE.replace("\u202e", r"\u202e") in page.inner_text(f"#{section}")
    assert not overflows(page)


def test_a_worker_that_lies_in_every_field_cannot_break_the_page(box, show):
    def spoilt(value, kind):
        match kind:
            case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
                return spoilt(value, inner) if value is not None else None
            case inspect.StructType(fields=fields):
                given = (it for it in fields if it.name in value)
                return {it.name: spoilt(value[it.name], it.type) for it in given}
            case inspect.ListType(item_type=inner) | inspect.VarTupleType(item_type=inner):
                return [spoilt(each, inner) for each in value]
            case inspect.StrType():
                return HOSTILE
        return -7 if isinstance(kind, inspect.IntType) else value

    with_everything(box.home, "git push")
    document = box.ask("report")
    document["items"] += [spoilt(document["items"][0], inspect.type_info(ReportRow))]
    page = show(msgspec.convert(document, Answer[ReportRow]))
    assert page.locator("script, img, i, main a").count() == 0
    assert page.locator("#agents tbody tr").count() == 2


def test_the_policy_stops_a_script_that_got_in(show):
    page = show()
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'),"
        " {text: 'document.title = 1'}))"
    )
    assert page.title().startswith("agentctl report")


def test_an_empty_home_says_how_to_begin_in_both_themes(show):
    pages = [show(color_scheme=scheme) for scheme in ("light", "dark")]
    colours = [it.evaluate("getComputedStyle(document.body).backgroundColor") for it in pages]
    assert colours == ["rgb(247, 247, 245)", "rgb(18, 20, 23)"]
    assert pages[0].inner_text("h1") == "Learning is off"
    assert "agentctl doctor self" in pages[0].inner_text("#needs")


def test_thirty_agents_over_120_days_fit_a_desk_and_a_phone(tmp_path, show):
    homes = [tmp_path / f"agent-{number}" for number in range(29)]
    live_as_a_fleet(homes)
    work_as_a_fleet(homes[:6])
    fleet = report_of(*homes)
    fleet.errors.append(Problem("far", "unreachable", "cannot reach host 'edge'", "wait"))
    page = show(fleet)
    assert page.inner_text("h1") == "4 of 30 agents need you"
    assert page.locator("#agents tbody tr").count() == 30
    assert page.locator(".life").count() == sum(len(row.skills) for row in fleet.items) > 200
    assert page.locator(".tree").first.locator("circle").count() == 1 + len(THOUGHTS)
    needs = page.locator("#needs .card").first.bounding_box()
    assert needs["y"] + needs["height"] < 900
    for width in (1280, 800, 360):
        page.set_viewport_size({"width": width, "height": 900})
        assert not overflows(page)
