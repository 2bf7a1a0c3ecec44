"""Months of agents' own work, made up: sessions with tokens, and jobs with their runs."""

import random

from agentctl.store.journal.lanes import SessionLane, lane_log
from tests.support.history import Past, days_ago
from tests.support.jobs import NO_CREDIT, ran, schedule
from tests.support.transcripts import PROJECT, SONNET, line, used

PROJECTS = ("/srv/billing-api", "/srv/storefront", "/srv/infra", "/home/dev/code/data-pipeline")
MODELS = (SONNET, SONNET, "claude-opus-4-5", "claude-haiku-4-5")


def spend(home, days, session, job=None, **fields):
    """A session of one reply."""
    past, at = Past(home), days_ago(days)
    past.write(f"{PROJECT}/{session}.jsonl", line(used(session, timestamp=at, **fields)), days)
    if job:
        lane = SessionLane(at=at, runtime="claude", session_id=session, lane="cron", job=job)
        past.add(lane_log(past.home), lane)


def work_as_a_fleet(homes, days=120):
    """Each has an hourly job. That of the fourth has been failing for three days."""
    for seed, home in enumerate(homes):
        dice = random.Random(seed)
        schedule(home, days, triage="0 * * * *")
        for day in range(days, -1, -1):
            if day % 7 < 5 and dice.random() < 0.6:
                sizes = {"output": dice.randint(10**4, 10**5), "read": dice.randint(10**5, 10**7)}
                place = {"cwd": dice.choice(PROJECTS), "model": dice.choice(MODELS)}
                job = "triage" if dice.random() < 0.2 else None
                spend(home, day + 0.01, f"work-{day}", job, **sizes, **place)
            is_failing = seed == 3 and day < 3
            ran(home, "triage", day * 1440, *(("failed", NO_CREDIT) if is_failing else ()))
