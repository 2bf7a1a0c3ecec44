"""`usage` on one home: what counts, what it costs, and how it is grouped."""

import os
import shutil

import pytest

from agentctl.search import parallel
from agentctl.store.journal.lanes import SessionLane, lane_log
from agentctl.verbs.usage.library import tariff_of
from tests.support.repos import Repo
from tests.support.sandbox import FIXTURES
from tests.support.tokens import COUNTS, by
from tests.support.transcripts import FORK, PROJECT, SESSION, SONNET, line, used, user, write_claude

# For a million tokens, SONNET costs $3 in, 15 out, 0.30 read, 3.75 written and 6 for an hour.
# Past 200,000 tokens of prompt, it costs 6 in and 22.50 out.
M = 1_000_000


def write_subagent(box, *records):
    box.write(f"{PROJECT}/{SESSION}/subagents/agent-a1.jsonl", b"".join(map(line, records)))


def cost(box):
    [row] = box.items("usage", by="agent")
    return row["cost_usd"]


def test_a_message_counts_once_and_by_its_last_line(box):
    breakdown = {"iterations": [{"input_tokens": 10}], "cache_creation": {"ephemeral_5m": 40}}
    write_claude(box, *(used("a", 10, output, 30, 40, usage=breakdown) for output in (1, 1, 20)))

    [row] = box.items("usage")

    assert [row[it] for it in ("model", "sessions", *COUNTS)] == [SONNET, 1, 10, 20, 30, 40]


def test_a_subagent_counts_from_its_own_file_and_for_its_parents_session_and_project(box):
    own = used("b", output=7, cwd="/srv/elsewhere", isSidechain=True)
    write_subagent(box, own)
    write_claude(
        box,
        used("a", output=1),
        user("done", toolUseResult={"usage": own["message"]["usage"]}),
        {"type": "progress", "message": "usage", "data": {"message": own}},
        used("c", output=100, model="<synthetic>"),
    )

    [row] = box.items("usage", by=["session", "project"])

    assert (row["session_id"], row["project"], row["output_tokens"]) == (SESSION, "/srv/app", 8)


@pytest.mark.parametrize("newest", [SESSION, FORK])
@pytest.mark.parametrize("processes", [1, 2])
def test_what_a_fork_copied_counts_for_the_session_that_paid(box, monkeypatch, newest, processes):
    monkeypatch.setattr(parallel, "BYTES_WORTH_A_FORK", 1)
    monkeypatch.setattr(parallel, "usable_cores", lambda: processes)
    first, cut, whole = used("a", output=1), used("b", output=2), used("b", output=20)
    paths = {
        SESSION: write_claude(box, first, cut),
        FORK: write_claude(box, first, cut, whole, used("c", output=300), session=FORK),
    }
    os.utime(paths[newest], (2e9, 2e9))

    assert by(box, "session") == {SESSION: 21, FORK: 300}
    assert box.items("usage")[0]["sessions"] == 2


def test_a_reply_counts_whatever_its_length_or_place_and_with_no_id(box):
    replies = [used(f"m{n}", output=1, padding="x" * 2 * n**6) for n in range(9)]
    nameless = used(None, output=100)
    write_claude(box, *replies, nameless, line(used("last", output=1000)).rstrip())
    write_claude(box, nameless | {"sessionId": FORK}, session=FORK)

    assert by(box, "model") == {SONNET: 1109}


def test_since_and_until_go_by_each_reply(box):
    times = [f"2026-03-01T10:0{minute}:00.000Z" for minute in (1, 2, 3)]
    write_claude(box, *(used(it, output=10**n, timestamp=it) for n, it in enumerate(times)))

    assert by(box, "model", since=times[1], until=times[1]) == {SONNET: 10}


def test_a_damaged_count_is_reported_and_costs_no_other_line(box):
    odd = [used("b", output=-5), used("c", output="many"), b'{"type":"assistant","usage":{"in\n']
    clean = line(used("a", output=1)).replace(b"\n", b"\r\n")
    write_claude(box, b"\xef\xbb\xbf" + clean, b"\n", *odd, used("d", output=2, timestamp=None))

    answer = box.ask("usage")

    assert [it["output_tokens"] for it in answer["items"]] == [3]
    assert [it["code"] for it in answer["warnings"]] == ["damaged_line"] * 3


@pytest.mark.parametrize(
    ("replies", "dollars"),
    [
        ([used("a", 1000, 2000, 10_000, 4000)], 0.003 + 0.03 + 0.003 + 0.015),
        (
            [
                used(
                    "a", written=4000, usage={"cache_creation": {"ephemeral_1h_input_tokens": 1000}}
                )
            ],
            0.01125 + 0.006,
        ),
        ([used("a", 200_000, 1000), used("b", 200_000, 1000)], 2 * (0.6 + 0.015)),
        ([used("a", 200_000, 1000), used("b", 300_000, 1000)], 0.615 + 1.8 + 0.0225),
        ([used("a", M, model="claude-opus-4-6", timestamp="2026-03-12T23:59:00.000Z")], 10),
        ([used("a", M, model="claude-opus-4-6", timestamp="2026-03-13T00:00:00.000Z")], 5),
        ([used("a", M, model="claude-opus-4-8", usage={"speed": "fast"})], 10),
        ([used("a", output=M, model=f"anthropic/{SONNET}")], 15),
        ([used("a", M, costUSD=0.25), used("b", 1000, costUSD=0)], 0.253),
    ],
    ids=["plain", "hour", "short", "long", "before", "after", "fast", "prefixed", "own"],
)
def test_each_reply_pays_the_price_of_its_kind_length_and_day(box, replies, dollars):
    write_claude(box, *replies)

    assert cost(box) == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("model", "provider", "rate"),
    [
        ("gpt-4.1", "github-copilot", 2),
        ("gpt-4.1", "a-gateway", 2),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "", 3.3),
        ("deepseek-r1:8b", "ollama", None),
        ("deepseek-r1", "LM-Studio", None),
        ("ollama/deepseek-r1", "", None),
        ("claude-sonnet-99", "anthropic", None),
    ],
)
def test_a_provider_with_no_price_gives_way_to_the_maker_unless_it_is_local(model, provider, rate):
    tariff = tariff_of(model, provider, "2026-06-01T00:00:00.000Z")

    assert (tariff and tariff.rates[0].input) == rate


@pytest.mark.parametrize(
    ("known", "alike"),
    [
        ("claude-opus-4-1-20250805", "claude-opus-4-10-20250805"),
        ("claude-opus-4-7[1m]", "claude-opus-4-7-mini"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-55"),
        ("deepseek-r1", "deepseek-r1-distill-qwen-7b"),
        ("gemini-2.5-pro-preview-05-06", "gemini-2.5-pro-max"),
    ],
)
def test_a_model_is_not_priced_as_one_whose_name_it_starts_with(known, alike):
    at = "2026-06-01T00:00:00.000Z"

    assert tariff_of(known, "", at) and not tariff_of(alike, "", at)


def test_an_unknown_model_is_named_and_leaves_its_group_with_no_cost(box):
    write_claude(box, used("a", output=M), used("b", output=5, model="house-7b"))

    answer, table = box.run("usage", "--by", "agent").json(), box.run("usage", "-o", "table")

    [row] = answer["items"]
    assert (row["cost_usd"], row["priced_usd"], row["unpriced_models"]) == (None, 15, ["house-7b"])
    assert [it["code"] for it in answer["warnings"]] == ["unpriced_model"]
    assert table.stdout.splitlines()[-1].endswith("$15.00 + unpriced")
    assert "house-7b" in table.stderr


def test_the_ledgers_prices_go_over_the_librarys_but_not_over_a_runtimes_own_cost(box):
    write_claude(
        box,
        used("a", M, M, M, M, model="House-4.1"),
        used("b", M, model="house-mini"),
        used("c", output=M),
        used("d", M, model="house-own", costUSD=0.5),
    )
    for key, value in [
        ("prices", "{'house-*': {input: 0, output: 0}, claude-sonnet-4-5: {input: 1, output: 7}}"),
        ("prices.house-4.1", "{input: 2, output: 8}"),
        ("prices.HOUSE-4.1.cache_read", "0.25"),
    ]:
        assert box.run("agents", "set", "self", key, value).returncode == 0

    costs = {it["model"]: it["cost_usd"] for it in box.run("usage").items}

    assert costs == {"House-4.1": 2 + 8 + 0.25 + 2, "house-mini": 0, SONNET: 7, "house-own": 0.5}


@pytest.mark.parametrize(
    ("price", "cause"),
    [
        ("{input: 1}", "output: it is missing"),
        ("{input: -1, output: 1}", "from 0 to"),
        ("{input: nan, output: 1}", "from 0 to"),
        ("{input: $3, output: 1}", "must be a number"),
        ("{input: 1, output: 1, cache_red: 1}", "cache_read"),
    ],
)
def test_a_bad_price_is_refused(box, price, cause):
    done = box.run("agents", "set", "self", "prices.house", price)

    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize(
    ("zone", "days"),
    [
        ("UTC", {"2026-01-10": 3, "2026-07-10": 12}),
        ("IST-5:30", {"2026-01-10": 1, "2026-01-11": 2, "2026-07-11": 12}),
        ("CET-1CEST,M3.5.0,M10.5.0/3", {"2026-01-10": 3, "2026-07-10": 4, "2026-07-11": 8}),
    ],
)
def test_a_day_is_the_callers_in_summer_and_in_winter(box, zone, days):
    times = ["01-10T18:29", "01-10T18:30", "07-10T21:59", "07-10T22:00"]
    write_claude(
        box, *(used(it, output=2**n, timestamp=f"2026-{it}:00.000Z") for n, it in enumerate(times))
    )

    items = box.run("usage", "--by", "day", env={"TZ": zone}).items

    assert [(it["day"], it["output_tokens"]) for it in items] == sorted(days.items(), reverse=True)


def test_a_project_takes_in_its_folders_and_worktrees(box):
    repo = Repo(box.home / "app")
    repo.commit("src/a.txt")
    repo.git("worktree", "add", box.home / "side")
    write_claude(box, used("a", output=1, cwd=str(box.home / "app/src")))
    write_claude(box, used("b", output=2, cwd=str(box.home / "side")), session=FORK)
    write_claude(box, used("c", output=4), session="other")

    assert by(box, "project") == {str(box.home / "app"): 3, "/srv/app": 4}
    assert by(box, "model", project=str(box.home / "app")) == {SONNET: 3}


def test_a_jobs_sessions_are_grouped_under_its_name(box):
    write_claude(box, used("a", output=1))
    write_subagent(box, used("b", output=2))
    write_claude(box, used("c", output=4), session=FORK)
    lane_log(box.home).append(
        SessionLane(runtime="claude", session_id=SESSION, lane="cron", job="nightly")
    )

    assert by(box, "job") == {"nightly": 3, None: 4}


def test_a_limit_cuts_the_cheapest_groups_and_not_the_tables_total(box):
    for number in (1, 2, 3):
        write_claude(box, used(f"m{number}", output=number * M), session=f"s{number}")
    words = ("usage", "--by", "Session", "--limit", "1")

    answer, table = box.run(*words).json(), box.run(*words, "-o", "table").stdout.splitlines()

    assert answer["truncated"] and [it["session_id"] for it in answer["items"]] == ["s3"]
    assert [(it.split()[0], it.split()[-1]) for it in table[1:]] == [
        ("s3", "$45.00"),
        ("2", "$45.00"),
        ("total", "$90.00"),
    ]


def test_it_shows_no_conversation_and_no_secret_in_a_name(box):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    write_claude(box, user("pear"), used("a", output=1, model=secret, cwd=f"/srv/{secret}"))

    done = box.run("usage", "--by", "model,project,session,day,job")

    assert done.items and "pear" not in done.stdout and secret not in done.stdout + done.stderr


def test_a_runtime_that_records_no_tokens_is_named(box):
    shutil.copytree(FIXTURES / "cursor", box.home, dirs_exist_ok=True)

    assert [it["code"] for it in box.ask("usage")["warnings"]] == ["not_metered"]


def test_an_unknown_key_is_refused_with_the_nearest(box):
    done = box.run("usage", "--by", "modle")

    assert done.returncode == 2 and "'model'" in done.stderr
