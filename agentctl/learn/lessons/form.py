"""The form of a skill or a memory: whether a draft has it, and the SKILL.md that is written."""

import re
from collections.abc import Iterator

from agentctl.core.frontmatter import LEARNED, with_front_matter
from agentctl.core.projects import NOWHERE_ELSE, OPENING, split_opening, with_opening
from agentctl.learn.lessons.guard import reasons_to_hold
from agentctl.store.journal.verdicts import Proposal

_MOST_SESSIONS_CITED = 5
_EVIDENCE = "\n\n## Evidence\n\nLearned from "

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = {"skill": 1024, "memory": 200}
MAX_BODY_CHARS = {"skill": 12_000, "memory": 2000}
MEMORY_TYPES = ("user", "feedback", "project", "reference")
LEAST_STEPS = 3
# In bytes, which hold about as much in any script.
_LEAST_DESCRIPTION_BYTES = 16
# Claude Code runs these as it loads a skill.
RUNS_WHEN_LOADED = re.compile(r"(?<![^\s(\[*_>])!`|```!")

_SECTIONS = ("When to Use", "Workflow", "Rules", "Examples")
_CODE = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_STEP = re.compile(r"^ ?(\d+[.)]|[-*+]|#{3,}) +\S", re.MULTILINE)
_PLACEHOLDER = re.compile(
    r"(?:^|[-*.:)\[(<] ?)(TODO|TBD|FIXME|XXX)\b"
    r"|(?i:lorem ipsum)"
    r"|(?i:[\[<{](placeholder|insert|fill in|your|describe|add) ?[^\]>}\n]{0,60}[\]>}](?!\())"
    r"|^[-*\d.) ]*(\.\.\.|…)$",
    re.MULTILINE,
)


def faults_of(proposal: Proposal) -> list[str]:
    """Each is worded for the model that wrote the draft."""
    if proposal.path:
        # A person's file has no set form. `PersonsFile.with_body` checks the lines that change.
        return []
    kind = proposal.kind
    faults = list(_common_faults(proposal))
    if len(proposal.body) > MAX_BODY_CHARS[kind]:
        return [*faults, f"the body is longer than {MAX_BODY_CHARS[kind]:,} characters"]
    prose = _CODE.sub("code", f"{proposal.description}\n{proposal.body}")
    if placeholder := _PLACEHOLDER.search(prose):
        faults.append(f"it has a placeholder, {placeholder[1] or placeholder[0].strip()!r}")
    if kind == "skill":
        faults += _skill_faults(proposal)
    elif proposal.type not in MEMORY_TYPES:
        faults.append(f"the type must be one of {', '.join(MEMORY_TYPES)}")
    return faults


def skill_text(proposal: Proposal, project: str | None = None) -> str:
    """Code writes the front matter, so it grants no tools or hooks."""
    sessions = [it for it in proposal.sessions if re.fullmatch(r"[\w.:-]+", it)]
    sessions = sessions[:_MOST_SESSIONS_CITED]
    metadata = {**LEARNED, "sessions": " ".join(sessions)}
    # The anchor is transcript text, and a runtime that reads the whole file shows it to the model.
    if proposal.anchor and not reasons_to_hold(proposal.anchor, lambda _: False):
        metadata["anchor"] = proposal.anchor
    cited = f"session{'s' * (len(sessions) > 1)} {', '.join(sessions)}."
    body = proposal.body.strip() + (_EVIDENCE + cited if sessions else "")
    fields = {"name": proposal.name, "description": proposal.description}
    return with_front_matter(
        fields, metadata, with_opening(project, NOWHERE_ELSE * bool(project)) + body
    )


def without_opening(body: str) -> tuple[str | None, str]:
    """The project that a skill is for, and the rest of its body."""
    project, rest = split_opening(body)
    is_ours = project and rest.startswith(NOWHERE_ELSE)
    return (project, rest.removeprefix(NOWHERE_ELSE)) if is_ours else (None, body)


def without_openings(text: str) -> str:
    """Of a whole SKILL.md: that of its description, and that of its body."""
    text = re.sub(OPENING.pattern + re.escape(NOWHERE_ELSE), "", text, count=1)
    return re.sub(f'(?m)(?<=^description: "){OPENING.pattern}', "", text, count=1)


def without_evidence(body: str) -> str:
    return re.sub(re.escape(_EVIDENCE) + r".*\s*\Z", "", body)


def _common_faults(proposal: Proposal) -> Iterator[str]:
    name, most = proposal.name, MAX_DESCRIPTION_CHARS[proposal.kind]
    # Claude Code names its own memories with underscores.
    joiner = "-" if proposal.kind == "skill" else "[-_]"
    if len(name) > MAX_NAME_CHARS or not re.fullmatch(rf"[a-z0-9]+({joiner}[a-z0-9]+)*", name):
        yield f"the name must be lower-case words joined by hyphens, in {MAX_NAME_CHARS} characters"
    # On a disk that ignores letter case, it would be the index.
    if name == "memory":
        yield "the name must say what it is about"
    if not 0 < len(proposal.description) <= most or "\n" in proposal.description:
        yield f"the description must be one line of 1 to {most:,} characters"
    if not proposal.body.strip():
        yield "the body is empty"
    if proposal.body.lstrip().startswith("---"):
        yield "the body must not have front matter"
    if "<!-- agentctl:" in proposal.description + proposal.body:
        yield "it must not hold agentctl's own markers"
    if RUNS_WHEN_LOADED.search(proposal.body):
        yield "the body must not have !`command` or ```!, which would run when it is loaded"


def _skill_faults(proposal: Proposal) -> Iterator[str]:
    if len(proposal.description.encode(errors="replace")) < _LEAST_DESCRIPTION_BYTES:
        yield "the description must say what the skill does, and when to use it"
    parts = re.split(r"(?m)^## +(.+?):? *$", _CODE.sub("code", proposal.body))
    sections = {title.lower(): text for title, text in zip(parts[1::2], parts[2::2], strict=True)}
    for title in _SECTIONS:
        if not re.search(r"\w", sections.get(title.lower(), "")):
            yield f"the section '## {title}' is missing or empty"
    if "workflow" in sections and len(_STEP.findall(sections["workflow"])) < LEAST_STEPS:
        yield f"'## Workflow' needs {LEAST_STEPS} or more numbered steps; fewer are a `memory`"
