"""The SKILL.md of a learned skill. Code writes its front matter, so it grants no tools or hooks."""

import re

from agentctl.core.frontmatter import LEARNED, with_front_matter
from agentctl.learn.lessons.guard import reasons_to_hold
from agentctl.store.journal.verdicts import Proposal

_MOST_SESSIONS_CITED = 5
_EVIDENCE = "\n\n## Evidence\n\nLearned from "


def skill_text(proposal: Proposal) -> str:
    sessions = [it for it in proposal.sessions if re.fullmatch(r"[\w.:-]+", it)]
    sessions = sessions[:_MOST_SESSIONS_CITED]
    metadata = {**LEARNED, "sessions": " ".join(sessions)}
    # The anchor is transcript text, and a runtime that reads the whole file shows it to the model.
    if proposal.anchor and not reasons_to_hold(proposal.anchor, lambda _: False):
        metadata["anchor"] = proposal.anchor
    cited = f"session{'s' * (len(sessions) > 1)} {', '.join(sessions)}."
    body = proposal.body.strip() + (_EVIDENCE + cited if sessions else "")
    fields = {"name": proposal.name, "description": proposal.description}
    return with_front_matter(fields, metadata, body)


def without_evidence(body: str) -> str:
    return re.sub(re.escape(_EVIDENCE) + r".*\s*\Z", "", body)
