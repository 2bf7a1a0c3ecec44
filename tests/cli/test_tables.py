import random
import re
import time

import msgspec
import pytest
from msgspec import inspect
from wcwidth import wcswidth

from agentctl.cli.render.table import Screen
from agentctl.cli.render.text import local_time, short_ids, wrap
from agentctl.cli.render.views import render
from agentctl.verbs import rows
from agentctl.verbs.table import VERBS

SESSION = "01a2ae12-e0be-7187-9515-28eb4118be5f"
TIMES = {"timestamp", "modified", "created_at", "started", "first_seen", "last_seen", "last_used"}
# Their commands draw a page of their own.
PAGES = ("report", "library.copies", "sessions.follow")
ROW_TYPES = [verb.shape.row for name, verb in VERBS.items() if name not in PAGES] + [
    verb.variant[1].row for verb in VERBS.values() if verb.variant
]
WIDE_TEXT = "数据库迁移 🎉 👨‍👩‍👧 e\u0301 ❤️ plain words " * 12
HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b31m\u202eb\u2066\r\x00\x7f\udcff\u2028z"
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\ud800-\udfff]")
STYLE = re.compile(r"\x1b\[[0-9;]*m")


def make(row_type, filler="x", **given):
    """A row with `filler` in every field that holds free text."""

    def value(name, kind):
        match kind:
            case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
                return value(name, inner)
            case inspect.LiteralType(values=(first, *_)):
                return first
            case inspect.IntType() | inspect.FloatType() | inspect.BoolType():
                return 1
            case inspect.ListType():
                return []
            case inspect.StructType(cls=inner, fields=fields):
                return inner(**{each.name: value(each.name, each.type) for each in fields})
            case inspect.VarTupleType(item_type=inspect.StructType(cls=inner, fields=fields)):
                return (inner(**{each.name: value(each.name, each.type) for each in fields}),)
        return "2020-03-01T23:30:00.000Z" if name in TIMES else filler

    fields = {each.name: value(each.name, each.type) for each in inspect.type_info(row_type).fields}
    usual = {"agent": "self", "session_id": SESSION, "runtime": "pi"}
    return row_type(**fields | {name: usual[name] for name in usual.keys() & fields} | given)


def around(row_type, before, match, after, /, **given):
    span = {"match_start": len(before), "match_end": len(before + match)}
    return make(row_type, text=before + match + after, **span, **given)


def draw(items, width=80, colour=False):
    return list(render(items, Screen(width, colour)))


# A draft is never cut: the terminal wraps it.
@pytest.mark.parametrize("width", [30, 60, 80, 200])
@pytest.mark.parametrize("row_type", [it for it in ROW_TYPES if it.__name__ != "ShownRow"])
def test_every_view_fits_the_screen_with_wide_characters(row_type, width):
    items = [make(row_type, WIDE_TEXT), make(row_type, "long" * 200, agent="scout")]
    plain = draw(items, width)
    # Nor is a rule, which goes under the table.
    fitted = plain[: plain.index("")] if row_type is rows.Refusal else plain
    assert len(fitted) >= 3
    assert max(map(wcswidth, fitted)) <= width
    assert [STYLE.sub("", line) for line in draw(items, width, colour=True)] == plain


@pytest.mark.parametrize("row_type", ROW_TYPES)
def test_no_field_can_command_the_terminal(row_type):
    text = "".join(draw([make(row_type, HOSTILE, agent=HOSTILE)], 400))
    assert not UNSAFE.search(text)
    assert r"\x1b" in text


@pytest.mark.parametrize("width", [60, 80, 200])
@pytest.mark.parametrize("row_type", [rows.Hit, rows.MatchRow])
def test_the_match_stays_in_view_and_is_highlighted(row_type, width):
    rng = random.Random(width)
    for _ in range(40):
        before, after = (
            "".join(rng.choices("ab 数🎉\n\t\x1b", k=rng.choice([0, 3, 240]))) for _ in range(2)
        )
        [_, line] = draw([around(row_type, before, "NEEDLE", after)], width, colour=True)
        assert "\x1b[1;31mNEEDLE\x1b[0m" in line
        assert wcswidth(STYLE.sub("", line)) <= width


def test_columns_line_up_after_wide_characters():
    items = [make(rows.MatchRow, path=path, line=7) for path in ("数据/🎉.sql", "a.sql")]
    assert len({wcswidth(line[: line.index("7")]) for line in draw(items)[1:]}) == 1


def test_lesser_columns_drop_out_on_a_narrow_screen():
    hit = around(rows.Hit, "a " * 100, "b", " c" * 100)
    assert draw([hit], 200)[0].split() == ["TIME", "SESSION", "EVENT", "FROM", "TEXT"]
    assert draw([hit], 60)[0].split() == ["SESSION", "FROM", "TEXT"]


def test_the_agent_is_shown_only_when_it_is_not_always_self():
    assert "AGENT" not in draw([make(rows.SkillRow)])[0]
    assert "AGENT" in draw([make(rows.SkillRow), make(rows.SkillRow, agent="scout")])[0]


def test_context_stands_around_its_hit():
    near = {side: [make(rows.EventRow, text=side)] for side in ("before", "after")}
    lines = draw([around(rows.Hit, "", "hit", "", **near)] * 2)[1:]
    last_words = [line.rpartition(" ")[2] for line in lines]
    assert last_words == ["before", "hit", "after", "", "before", "hit", "after"]


def test_a_conversation_loses_no_text():
    text = WIDE_TEXT + "\r\n\tindented\n\n" + "x" * 500
    lines = draw([make(rows.EventRow, text=text)], 60)
    body = [line for line in lines if line.startswith("  ")]
    assert "".join("".join(body).split()) == "".join(text.split())
    assert "      indented" in body


def test_a_flood_of_combining_marks_still_wraps():
    text = "a" + "\u0301" * 2000
    assert "".join(wrap(text, 20)) == text


def test_short_ids_tell_sessions_apart():
    twins = ["488eb15a-d824-4c02-bdd2-b6db8894f84a", "488eb15a-e824-4c02-bdd2-b6db8894f84a"]
    assert short_ids(twins[:1] * 2) == ["488eb15a"] * 2
    assert short_ids(twins) == ["488eb15a-d", "488eb15a-e"]
    assert short_ids([SESSION, None, "any-other-id"]) == ["01a2ae12-e0be", "", "any-other-id"]


def test_times_are_local():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        shown = local_time("2020-03-01T23:30:00.000Z")
    time.tzset()
    assert shown == "2020-03-02"
    assert local_time(msgspec.UNSET) == ""


def test_a_long_table_keeps_its_columns_in_line_throughout():
    short, long = (make(rows.CandidateRow, id=id, title="TITLE") for id in ("c-1", "c-1234567"))
    lines = list(render([*[short] * 1500, long], Screen(120, False)))
    assert len(lines) == 1502
    assert len({line.index("TITLE") for line in lines}) == 1
