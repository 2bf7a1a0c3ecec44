"""One row for each runtime: a home that it wrote, and what is known to be in that home."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.eve import OWNER, fill_eve
from tests.support.sandbox import FIXTURES, Sandbox
from tests.support.stores import fill_hermes, fill_opencode


@dataclass(frozen=True, kw_only=True)
class Row:
    # Fills a box's home. It may hold other runtimes too.
    fill: Callable[[Sandbox], object]
    sessions: int
    # Each text is in just one event of its sort, however many copies the runtime keeps.
    typed: str
    said: str
    # The tool, and some of its input.
    call: tuple[str, str]
    # From here on, None is for what the runtime does not record.
    # The tool, and some of the output of a call that failed.
    failure: tuple[str, str] | None
    # What the runtime put in a session under the user's role.
    injected: str | None
    # In the files, but in no conversation.
    bookkeeping: str
    # The tool and the cause.
    refusal: tuple[str, str] | None
    # A skill and how many times it was used.
    skill: tuple[str, int]
    memory: str | None
    # A file that a session edited.
    edited: str | None
    # What goes before a session's id, in the command that resumes it.
    resume: str | None = None
    # A settings file as a user might have it, by its path in the home. Empty if read-only.
    settings: dict[str, str] = field(default_factory=dict)
    # What its entry must say.
    entry: dict[str, object] = field(default_factory=dict)


ROWS = {
    "claude": Row(
        fill=Sandbox.with_sample,
        sessions=6,
        typed="Dump the invoice audit log.",
        said="SQLite cannot add a NOT NULL column without",
        call=("Bash", "rm -rf build"),
        failure=("Bash", "Runtime error near line 1"),
        injected="Base directory for this skill",
        bookkeeping="parentUuid",
        refusal=("Bash", "unattended"),
        skill=("db-migrate", 1),
        memory="CLAUDE.md",
        edited="/home/ada/code/billing_api.v2/migrations/0043_backfill.sql",
        resume="claude --resume",
        settings={
            ".claude/settings.json": '{\n  "model": "opus",\n  "theme": "dark"\n}\n',
        },
    ),
    "pi": Row(
        fill=Sandbox.with_sample,
        sessions=4,
        typed="Dump the invoice audit log.",
        said="SQLite cannot add a NOT NULL column without",
        call=("bash", "rm -rf build"),
        failure=("bash", "Runtime error near line 1"),
        injected="<skill name=",
        bookkeeping="parentId",
        refusal=None,
        skill=("db-migrate", 1),
        memory="AGENTS.md",
        edited="/home/ada/code/billing_api.v2/migrations/0043_backfill.sql",
        resume="pi --session",
        settings={".pi/agent/settings.json": '{\n  "defaultProvider": "anthropic"\n}\n'},
    ),
    "hermes": Row(
        fill=fill_hermes,
        sessions=3,
        typed="No, don't skip the test.",
        said="I could skip it for now.",
        call=("terminal", "rm -rf /home/ada/ledger/build"),
        failure=("terminal", "FAILED test_month_end"),
        injected=None,
        bookkeeping="response_item_id",
        refusal=("terminal", "user"),
        skill=("release-notes", 1),
        memory="USER.md",
        edited="/home/ada/ledger/NOTES.md",
        resume="hermes --resume",
        settings={
            ".hermes/config.yaml": "# Mine\nmodel:\n  default: big  # for now\n  provider: nous\n"
            "hooks:\n  post_llm_call:\n    - command: echo hi\n"
        },
    ),
    "opencode": Row(
        fill=fill_opencode,
        sessions=4,
        typed="No, don't skip the test.",
        said="I could skip it for now.",
        call=("bash", "rm -rf /home/ada/ledger/build"),
        failure=("bash", "FAILED test_month_end"),
        injected=None,
        bookkeeping="step-finish",
        refusal=("bash", "rule"),
        skill=("release-notes", 1),
        memory="AGENTS.md",
        edited="/home/ada/ledger/NOTES.md",
        resume="opencode --session",
        settings={".config/opencode/opencode.jsonc": '{\n  // Mine\n  "model": "a/big"\n}\n'},
    ),
    "codex": Row(
        fill=lambda box: box.with_home(FIXTURES / "codex"),
        sessions=6,
        typed="Re-run the checks both ways",
        said="Fails by default, passes with TZ=UTC.",
        call=("exec_command", "rm -rf /home/ada/ledger/build"),
        failure=("exec_command", "CHANGES.md: No such file"),
        injected="Ada wants failing tests fixed",
        bookkeeping="gAAAAmock",
        refusal=("exec_command", "unattended"),
        skill=("release-notes", 2),
        memory="AGENTS.md",
        edited="/home/ada/ledger/NOTES.md",
        resume="codex resume",
        settings={
            ".codex/config.toml": '# Mine\nmodel = "big"  # for now\nnotify = ["say", "done"]\n\n'
            '[projects."/srv/a.b"]\ntrust_level = "trusted"\n'
        },
    ),
    "copilot": Row(
        fill=lambda box: box.with_home(FIXTURES / "copilot"),
        sessions=2,
        typed="No, don't skip the test.",
        said="I could skip it for now.",
        call=("bash", "rm -rf /home/ada/ledger/build"),
        failure=("bash", "FAILED test_month_end"),
        injected="List merged changes",
        bookkeeping="current_datetime",
        refusal=("bash", "unattended"),
        skill=("release-notes", 1),
        memory="copilot-instructions.md",
        edited="/home/ada/ledger/NOTES.md",
        resume="copilot --resume",
        settings={".copilot/settings.json": '{\n  // Mine\n  "model": "big",\n}\n'},
    ),
    "eve": Row(
        fill=fill_eve,
        sessions=5,
        typed="No, don't skip the test.",
        said="I could skip it for now.",
        call=("bash", "rm -rf /workspace/build"),
        failure=("bash", "FAILED test_month_end"),
        injected="You are the subagent",
        bookkeeping="http-basic",
        refusal=("drop_table", "rule"),
        skill=("release-notes", 1),
        memory="instructions.md",
        edited="/workspace/NOTES.md",
        settings={"ledger/package.json": '{"type": "module"}\n'},
        entry={"workspace": "~/ledger", "owner": OWNER, "model": None},
    ),
    "cursor": Row(
        fill=lambda box: box.with_home(FIXTURES / "cursor").write(
            box.workspace / ".cursor/rules/tests.mdc", "Fix failing tests."
        ),
        sessions=3,
        typed="No, don't skip the test.",
        said="I could skip it for now.",
        call=("Shell", "rm -rf /home/ada/ledger/build"),
        failure=None,
        injected="<attached_files>",
        bookkeeping="user_query",
        refusal=None,
        skill=("release-notes", 1),
        memory="tests.mdc",
        edited="/home/ada/ledger/NOTES.md",
    ),
    "gemini": Row(
        fill=lambda box: box.with_home(FIXTURES / "gemini"),
        sessions=2,
        typed="No, don't skip the test.",
        said="I could skip it for now.",
        call=("run_shell_command", "rm -rf /home/ada/ledger/build"),
        failure=("run_shell_command", "FAILED test_month_end"),
        injected="A ledger of quinces.",
        bookkeeping="renderOutputAsMarkdown",
        refusal=("run_shell_command", "user"),
        skill=("release-notes", 1),
        memory="GEMINI.md",
        edited="/home/ada/ledger/NOTES.md",
        resume="gemini --resume",
    ),
}
