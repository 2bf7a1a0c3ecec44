"""Fills the templates. Whatever an agent sent is escaped, and the policy would stop it if not."""

import base64
import re
import shlex
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agentctl.core.figures import age, ago, counted, short_count
from agentctl.core.times import now
from agentctl.core.visible import escape
from agentctl.report import charts, trees
from agentctl.report.fleet import Fleet
from agentctl.verbs.answer import Answer
from agentctl.verbs.report_rows import ReportRow


def page_of(answer: Answer[ReportRow]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "ago": ago,
        "age": age,
        "counted": counted,
        "day": charts.day_in_words,
        "number": "{:,}".format,
        "quoted": shlex.quote,
        "short": short_count,
    }
    style = (files(__package__) / "templates/style.css").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        fleet=Fleet(answer),
        charts=charts,
        trees=trees,
        now=now(),
        style=Markup(style),
        style_hash=Markup(base64.b64encode(sha256(style.encode()).digest()).decode()),
    )


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape(re.sub(r"[\t\r\n]+", " ", value))
    return value
