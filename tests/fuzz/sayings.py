"""Text from a transcript. It is never refused, so these may raise nothing at all."""

from agentctl.core.events import Event
from agentctl.core.redaction import find_secrets, redact
from agentctl.runtimes import scripts, shell
from agentctl.runtimes.claude import speakers
from agentctl.runtimes.codex import prompts
from agentctl.runtimes.hermes.records import Message, events_of
from agentctl.search.guessing import without_secrets
from agentctl.verbs.gaps import programs


def commands(data):
    text = data.decode(errors="replace")
    for parse in (shell.command_prefix, shell.program_of, shell.printed_files, shell.patched_files):
        parse(text)
    list(scripts.files_reached(text, "/srv/app", {"HOME": "/home/ada"}))
    if found := programs.programs_in(text):
        assert programs.main_program(found) in found
        assert programs.culprit(found, text[:20], text[-20:]) in found


def prompt(data):
    """Every piece of Claude Code's is verbatim, or the scan of raw bytes would miss it."""
    text = data.decode(errors="replace")
    for has_plan in (False, True):
        for role, piece in speakers.pieces_of(text, has_plan):
            assert role in ("user", "system") and isinstance(piece, str)
    assert all(it in text for it in speakers.reason_in(text))
    speakers.is_a_form(text)
    speakers.answers_in(text, None)
    result = Event(id="a", role="tool", kind="tool_result", parts=[("", text)])
    call = Event(id="b", role="assistant", kind="tool_call", parts=[], input={"questions": []})
    events = [*prompts.prompt(text), *prompts.injected(text), *prompts.answered(result, call)]
    for role in ("user", "tool"):
        events += events_of(Message(role, text, "", "", "c", "clarify"), "a", "")
    assert all(isinstance(piece, str) for event in events for _, piece in event.parts)


def redaction(data):
    key, _, text = data.decode(errors="replace").rpartition("\0")
    position = 0
    for secret in find_secrets(text, key):
        assert position <= secret.start < secret.end <= len(text)
        position = secret.end
    assert (redact(text, key) == text) == (not position)
    assert len(without_secrets(data)) == len(data)


TARGETS = {
    "commands": (
        commands,
        [
            b'cd a && A=1 sudo -u b timeout 5 uv run python -m c "$A/d.py" | tail -n 3 2>&1',
            b"bash -lc 'cat ~/.claude/skills/a/SKILL.md; . ${HOME}/b.sh' <<EOF\n$(c `d`)\nEOF",
            b"for a in b; do env -i npx --yes c@1; done # d\n*** Update File: e\n",
        ],
    ),
    "prompts": (
        prompt,
        [
            b"a\n<system-reminder>b</system-reminder>\n<ide_selection>c</ide_selection> d",
            b"<command-name>/a</command-name>\n<command-args>b</command-args><bash-input>c",
            b'User has answered your questions: "a"="b". the user said:\nc',
            b"<environment_context>a</environment_context>\n## My request for Codex:\nb",
            b'{"answers":{"a":{"answers":["user_note: b"]}},"user_response":"c"}',
            b'[IMPORTANT: The user has invoked the "a" skill, b]\n\n[CONTEXT COMPACTION] c',
        ],
    ),
    "redaction": (
        redaction,
        [
            b"DB_PASSWORD_PROD=Zz19kkWe app:Zz19kkWe@tcp(db:1)/a postgres://a:b1c@d ghp_"
            + b"a1B" * 12,
            b"Authorization\0SSWS 00a1B2c3D4e5F6g7H8",
            b"cookie\0a=1B2c3D4e5; b=c",
            b'{"name": "API_KEY", "value": "a1B2c3D4"} \x1b[1m"password"\x1b[0m: \\"a1b2\\"',
            b"curl -u a:b1c2 --token a1B2c3D4e5; redis-cli -a a1B2c3 ping; mysql -pa1B2",
            b"-----BEGIN PRIVATE KEY-----\n" + b"Ab1+" * 16 + b"\n-----END PRIVATE KEY-----",
        ],
    ),
}
