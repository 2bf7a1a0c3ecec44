"""The report: one HTML page that needs no other file, no network and no script."""

import os
import stat
from pathlib import Path

from agentctl.core.errors import BadInput
from agentctl.core.scratch import put_in_place
from agentctl.core.writes import storing
from agentctl.fleet.routing import ask
from agentctl.report.page import page_of
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import Report
from agentctl.verbs.report_rows import ReportRow


def write_report(path: Path, answer: Answer[ReportRow] | None = None) -> None:
    """With no answer, it is of every agent that the caller may read."""
    page = page_of(answer or ask(None, Report(), {}))
    # Not `replace_file`, which follows a link and keeps an old mode: root may be writing private
    # text in a folder that others can write to.
    with storing(path):
        if os.path.lexists(path) and not stat.S_ISREG(path.lstat().st_mode):
            raise BadInput(
                f"cannot write the report to {path}: it is not a regular file",
                hint="name a new file, as in `--file report.html`",
            )
        put_in_place(path, page.encode(), 0o600)
