"""Lessons that wait for a person, each with a session that shows its evidence."""

import uuid

from agentctl.store.journal.verdicts import Proposal, Verdict, verdict_log
from tests.support.learning import BODY, add_candidate
from tests.support.transcripts import PROJECT, line, reply, user


def stage(box, id, title, *, said=None, held=None, **draft):
    """A skill that is named after its title, unless `draft` says otherwise."""
    session, said = str(uuid.uuid4()), said or f"No. {title}, always."
    turns = [reply("I went ahead without that."), user(said), reply("Understood.")]
    box.write(f"{PROJECT}/{session}.jsonl", b"".join(map(line, turns)))
    kind = draft.get("kind", "skill")
    add_candidate(box, id, kind=kind, title=title, idea=title, session_id=session, anchor=said)
    usual = {
        "action": "create",
        "kind": kind,
        "runtime": "claude",
        "name": title.lower().replace(" ", "-"),
        "description": f"{title}. Use when the task calls for it.",
        "body": BODY,
        "sessions": (session,),
    }
    verdict = Verdict(
        candidate=id,
        status="needs_review" if held else "staged",
        reason=f"held: {held}" if held else "adopt is `review`",
        proposal=Proposal(**usual | draft),
    )
    verdict_log(box.home).append(verdict)
