"""Each takes bytes, and may refuse them only with an error of agentctl's own."""

import copy
import re
from contextlib import suppress
from pathlib import Path

from agentd import requests

from agentctl.apply import syntax
from agentctl.core.errors import AgentctlError
from agentctl.core.frontmatter import parse_document, with_front_matter
from agentctl.core.times import parse_since, recorded_time
from agentctl.fleet import wire
from agentctl.store.ledger.checking import checked
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import Ledger, file_of
from agentctl.store.ledger.yaml_file import parse_mapping
from agentctl.store.tasks import parse_tasks, render_tasks
from agentctl.verbs.answer import Answer
from agentctl.verbs.rows import Hit

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


def front_matter(data):
    text = data.decode(errors="replace")
    with suppress(AgentctlError):
        parse_document(text, Path())
    written = parse_document(with_front_matter({"description": text}, {"a": "b"}, "Body"), Path())
    assert (written.strict["description"], written.body) == (text, "Body")


def since(data):
    text = data.decode(errors="surrogateescape")
    with suppress(AgentctlError):
        assert TIME.fullmatch(parse_since(text))
    assert (time := recorded_time(text)) is None or TIME.fullmatch(time)


def messages(data):
    with suppress(AgentctlError):
        requests._query_of(requests._parse(data))
    with suppress(AgentctlError):
        wire.read_reply(data + wire.END, Answer[Hit], "a host")


def tasks(data):
    try:
        read = parse_tasks(data.decode(errors="replace"), "a file").tasks
    except AgentctlError:
        return
    assert parse_tasks(render_tasks(read).decode(), "a file").tasks == read


def _edit(name, data):
    """An edit is either refused, or reads back as what was asked for."""
    path = Path(name)
    try:
        before = syntax.parse(path, data)
    except AgentctlError:
        return
    for change in (_added, _replaced, _removed):
        change(after := copy.deepcopy(before))
        try:
            written = syntax.render(path, after, data)
        except AgentctlError:
            continue
        assert syntax.parse(path, written) == after


def _added(settings):
    settings["ours"] = {"hooks": ["a b"]}
    for each in list(settings.values()):
        if isinstance(each, list):
            each.append({"command": "x"})
        elif isinstance(each, dict):
            each["default"] = "small"


def _replaced(settings):
    for key, each in settings.items():
        settings[key] = each[1:] if isinstance(each, list) else "new"


def _removed(settings):
    for each in [*settings.values(), settings]:
        if each and isinstance(each, dict | list):
            del each[next(iter(each)) if isinstance(each, dict) else -1]


def ledger(data):
    def read(text):
        return checked(AgentEntry, parse_mapping(text, "an entry"), "an entry")

    try:
        entry = read(data.decode(errors="replace")).updated(model="small", admin=True)
    except AgentctlError:
        return
    ledger = Ledger()
    (path := ledger.agent_path("ada")).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.decode(errors="replace").encode())
    assert read(ledger.rendered(file_of("agent", "ada"), entry)).given() == entry.given()


_GREP = {"verb": "sessions.grep", "pattern": "a+", "since": "2026-01-01", "role": ["user"]}
_REGEX = rb"(?V1)(?V1i)(?P<b>a{2}){e<=1}[[:alpha:]]\\p{L}\\N{DIGIT ONE}(?(1)c)"
_RULE = b'{"kind":"rule","checks":[{"op":"regex","arg":"%s"},{"op":"max_chars","arg":9}]}' % _REGEX

# Each with the inputs to start from.
TARGETS = {
    "front-matter": (
        front_matter,
        [b'---\nname: a #1\ndescription: >\n  b\nmetadata:\n  type: &x "c"\n  d: [*x]\n---\nText'],
    ),
    "since": (since, [b"90m", b"1.5 days ago", b"2026-12-01 9:30:00.5+01:00", b"Dec 1, 2026"]),
    "wire": (
        messages,
        [
            wire.call(wire.QUERY_METHOD, agents=["ada"], labels={"a": "b"}, query=_GREP)[:-1],
            wire.failure(AgentctlError("no", hint="try", code="denied"))[:-1],
            b'{"parameters":{"schema":1,"items":[],"truncated":false,"errors":[],"warnings":[],'
            b'"agents":{"asked":1,"answered":1}}}',
        ],
    ),
    "tasks": (tasks, [b'{"reviewed":true}\n{"task_id":1,"task":"a","judge":%s}' % _RULE]),
    "jsonc": (
        lambda data: _edit("a.jsonc", data),
        [b'{ // a\n  "b": [1, "c",], /* d */\n  "e": {"f": null},\n}\n', b'{"a":[],"b":{}}'],
    ),
    "yaml": (
        lambda data: _edit("a.yaml", data),
        [
            b"# a\nb:\n  c: 'd' # e\nf:\n- g\n- {h: 1}\n",
            b"a: &x [1]\nb: *x\nd: |\n e\n",
            b"a: !!int 1\nb: !!bool no\n",
            b"a: !!timestamp 2026-01-01\nb: !!set {c}\n",
            b"--- \n? a\n: - b\n1: c\n~: .5\n<<: {d: e}\n...\n",
        ],
    ),
    "ledger": (
        ledger,
        [
            b"# a\nschema: 1\nmodel: big\nlabels: {a: b}\nworkspace: ~/w\nreview_every: 3\n",
            b"crons:\n- name: a\n  schedule: 0 6 * * 1-5\n  prompt: b\nmodel_command: a 'b'\n",
        ],
    ),
}
