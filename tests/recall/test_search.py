"""What a query finds, and in which order. Each test runs on both stores."""

import random

import pytest

from agentctl import AgentctlError
from agentctl.recall import ranking
from tests.support.transcripts import FORK, SESSION, ago, call, reply, result, user, write_claude

KEY = "sk-ant-api03-" + "a1B2c3D4" * 10


def test_a_hit_says_where_it_was_said_as_grep_does(owner):
    owner.box.with_sample()

    hits = owner.items("Migrations currency", limit=0)

    assert {hit["runtime"] for hit in hits} == {"claude", "pi"}
    live = owner.box.items("sessions.grep", pattern=".", limit=0)
    places = {(it["event_id"], it["timestamp"]): it for it in live}
    for hit in hits:
        same = places[hit["event_id"], hit["timestamp"]]
        for field in same.keys() - {"text", "match_start", "match_end"}:
            assert hit[field] == same[field]
        assert hit["text"][hit["match_start"] : hit["match_end"]].lower().startswith(("mig", "cur"))


def test_all_the_words_come_before_a_rare_one_and_that_before_a_common_one(owner):
    best = ["the ledger deadlock", "a deadlock in the old ledger", "a deadlock", "ledger 19"]
    write_claude(owner.box, *map(user, best[:3]), *(user(f"ledger {n}") for n in range(10, 20)))

    document = owner.ask("the ledger deadlock", limit=4)

    assert [item["text"] for item in document["items"]] == best
    assert [item["score"] > 0.5 for item in document["items"]] == [True, True, False, False]
    assert document["truncated"]


def test_what_was_said_comes_before_output_and_a_repeat_is_shown_once(owner):
    records = [user("pear one"), latest := user("pear one"), result("c", "pear two")]
    write_claude(owner.box, *records)

    said, output = owner.items("pear")

    assert (said["timestamp"], output["text"]) == (latest["timestamp"], "pear two")


def test_an_old_rare_message_is_found_behind_more_new_ones_than_are_ranked(owner, monkeypatch):
    monkeypatch.setattr(ranking, "LATEST", 60)
    newer = [user(f"{word} {n}") for n in range(100) for word in ("build", "cache")]
    write_claude(owner.box, user("build cache"), user("quokka build"), *newer)

    assert owner.texts("cache build", limit=1) == ["build cache"]
    assert owner.texts("quokka cache build", limit=1) == ["quokka build"]
    assert len(owner.items("build", limit=0)) == 102


def test_other_spellings_and_scripts_are_found(owner):
    found_by = {
        "Le Café est fermé": ["cafe", "CAFÉ", "cafe\u0301", "ｃａｆｅ"],
        "resume\u0301 in Łódź": ["résumé", "lodz"],
        "Die Straße": ["STRASSE"],
        "we migrated it": ["migrations"],
        "def load_user_profile()": ["profile", "load_user_profile"],
        "new HTTPRetryPolicy()": ["retry policy", "httpretrypolicy"],
        "昨天数据库迁移失败了": ["数据库", "迁移", "败"],
        "東京でデプロイしたnginxの設定": ["デプロイ", "ﾃﾞﾌﾟﾛｲ", "nginx", "東京"],
        "데이터베이스를 백업했다": ["데이터베이스", "백업"],
        "ฐานข้อมูลล่ม": ["ข้อมูล"],
        "Ошибка сборки": ["ОШИБКА"],
        "किताब पढ़ो": ["किताब"],
    }
    write_claude(owner.box, *map(user, found_by))

    for text, queries in found_by.items():
        for words in queries:
            assert owner.texts(words) == [text], words
    [hit] = owner.items("数据库")
    assert hit["text"][hit["match_start"] : hit["match_end"]] == "数据库"


def test_a_numbered_hump_is_found_and_an_unspaced_word_is_marked_whole(alone):
    write_claude(alone.box, user("S3Bucket"), user("oauth2Client"), user("데이터베이스를 옮겼다"))

    assert alone.texts("s3") + alone.texts("OAuth2") == ["S3Bucket", "oauth2Client"]
    [item] = alone.items("데이터베이스")
    assert item["text"][item["match_start"] : item["match_end"]] == "데이터베이스"


def test_search_syntax_stays_text(owner):
    queries = ['say "hi', "blue-green", "--force", "NOT fig", "kiwi*", "words:lime", "NEAR(a b)"]
    queries += ["o'brien", "x & !y | z", "plum <-> date:*", "^top", "100%_\\", "q'); DROP TABLE t"]
    write_claude(owner.box, *map(user, queries), user("force"), user("green blue"), user("kiwis"))

    for words in queries:
        assert owner.texts(words)[0] == words


def test_any_text_can_be_stored_and_finds_itself(owner):
    rng = random.Random(7)
    alphabet = [*"ab'\"\\:*&|!()_- \t\n\0½⑴İßǅ\u0301\u200d語ｶﾞ각😀", "\u2028", "\ufdfa"]
    texts = [f"w{n}x " + "".join(rng.choices(alphabet, k=12)) + " z" for n in range(25)]
    write_claude(owner.box, *map(user, texts))

    for text in texts:
        best = owner.items(text)[0]
        assert (best["text"], best["score"] > 0.5) == (text.replace("\0", " "), True)


def test_a_snippet_is_where_the_words_stand_together(owner):
    text = "pear " + "filler " * 400 + "the pear tree fell " + "filler " * 400
    write_claude(owner.box, reply(text))

    [hit] = owner.items("pear tree")

    assert "the pear tree fell" in hit["text"]
    assert len(hit["text"]) == 500
    assert owner.texts("pear tree", full=True) == [text.strip()]


def test_long_output_keeps_its_two_ends(owner):
    write_claude(owner.box, result("c", "alpha " + "x " * 9000 + "middle " + "x " * 9000 + "omega"))

    assert [len(owner.items(word)) for word in ("alpha", "middle", "omega")] == [1, 0, 1]


def test_options_narrow_it(owner):
    write_claude(owner.box, user("pear old", timestamp=ago(days=9)), reply("pear reply"))
    write_claude(owner.box, user("pear other"), session=FORK)

    assert sorted(owner.texts("pear", since="2d")) == ["pear other", "pear reply"]
    assert owner.texts("pear", role="assistant") == ["pear reply"]
    assert owner.texts("pear", session=SESSION[:4], role=["user"]) == ["pear old"]
    assert owner.texts("pear", session="%") == []


def test_what_older_rules_let_into_the_index_is_neither_shown_nor_found(alone, monkeypatch):
    write_claude(alone.box, user("pear DB_PW=Hn47ccXw92pq"))
    with monkeypatch.context() as older:
        older.setattr("agentctl.recall.reading.redact", lambda text, key="": text)
        alone.texts("pear")

    assert alone.stored() == ["pear DB_PW=Hn47ccXw92pq"]
    assert alone.texts("pear") == ["pear DB_PW=[redacted:password]"]
    assert alone.texts("Hn47ccXw92pq") == []


def test_no_secret_reaches_a_store(owner):
    write_claude(
        owner.box, user(f"pear {KEY}"), call("c", "Login", {"password": "hunter2hunter2xyz"})
    )

    assert owner.texts(KEY) == owner.texts("hunter2hunter2xyz") == []
    assert all("[redacted:" in text for text in owner.stored())
    assert b"a1b2c3d4" not in owner.index.read_bytes().lower()
    assert owner.index.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("words", "options", "says"),
    [
        ("", {}, "has no words"),
        ('"*"', {}, "has no words"),
        ("a" * 2001, {}, "2,000 characters"),
        (" ".join(f"w{n}" for n in range(65)), {}, "64 different words"),
        ("pear", {"redact": False}, "only redacted"),
        ("pear", {"session": "\0"}, "--session"),
    ],
)
def test_a_query_that_cannot_be_run_is_refused_before_any_work(alone, words, options, says):
    with pytest.raises(AgentctlError, match=says) as raised:
        alone.ask(words, **options)

    assert (raised.value.exit_status, alone.index.exists()) == (2, False)
