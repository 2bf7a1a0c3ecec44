"""Some days in the life of each agent of a host: python -m tests.soak.life ARGUMENTS

Root starts it on the host. Each agent's days pass in a process of its own user, under a simulated
clock, through the same functions that the hook and `dream run --if-due` call.
"""

import importlib
import itertools
import os
import pkgutil
import pwd
import random
import shutil
import sys
import time
import uuid
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import time_machine

from agentctl.fleet.confine import become
from agentctl.learn import dream
from agentctl.learn.learner import Learner, own_home
from agentctl.learn.review.turns import turn_ended
from agentctl.store.journal.diary import diary
from agentctl.store.ledger.roster import Roster
from tests.soak.sessions import LAYOUTS
from tests.support import stores
from tests.support.faults import die_at, filled, in_child

DAY = 86400
DAYS = 120
SECRET = "ghp_" + "s0aK" * 9
# One is raised every ten days. Every third is a memory.
TOPICS = "anchor barrel candle dagger engine funnel garnet hammer island jigsaw kettle ladder"
TOPICS = TOPICS.split()
IN_USE, UNUSED, EDITED = "anchor", "barrel", "dagger"
EDIT = b"\nA person added this.\n"
DAY_OF_THE_EDIT = 72
# The share of nights.
KILLS, WIPES = 0.1, 0.03
CLAUDE_KEEPS_DAYS = 30


def work(runtime, day):
    layout, home = LAYOUTS[runtime], Path.home()
    topic, kind = TOPICS[day // 10], "memory" if day // 10 % 3 == 2 else "skill"
    said = f"Please always check {topic} twice, as a {kind}." if day % 10 < 3 else "Go on."
    skill = home / layout.skills / IN_USE / "SKILL.md"
    command = f"cat {skill}" if day % 7 == 0 and skill.exists() else f"deploy --token {SECRET}"
    layout.add_session(str(uuid.uuid4()), f"{said} Use {SECRET}", command, f"key={SECRET}")
    if day == DAY_OF_THE_EDIT:
        with (home / layout.skills / EDITED / "SKILL.md").open("ab") as file:
            file.write(EDIT)
    for path in home.glob(layout.transcripts) if runtime == "claude" else ():
        if path.stat().st_mtime < time.time() - CLAUDE_KEEPS_DAYS * DAY:
            path.unlink()


def night():
    dream.run(Learner(own_home()), if_due=True)


def killed_night(point):
    die_at(point)
    night()


def note_if(has_struck, fault):
    with open(f"/opt/faults/{os.getuid()}", "a") as log:
        log.write(f"{fault}\n" * has_struck)


def backdate(real_start):
    """The kernel's clock is not simulated."""
    for folder, _, names in os.walk(Path.home()):
        for path in (f"{folder}/{name}" for name in names):
            if os.lstat(path).st_mtime >= real_start:
                os.utime(path, (time.time(), time.time()), follow_symlinks=False)


def live(runtime, start, days, fault):
    real_start = start + DAYS * DAY
    # Ids must not come round again in the next process.
    stores._numbers = itertools.count(days[0] * 100)
    end_turn = partial(turn_ended, runtime, b"{}", False)
    for day in days:
        rng = random.Random(f"{os.getuid()} {day}")
        with time_machine.travel(start + day * DAY) as clock:
            work(runtime, day)
            backdate(real_start)
            with filled(Path.home(), rng.randrange(4)) if fault == "full disk" else nullcontext():
                in_child(end_turn) if fault == "full disk" else end_turn()
                clock.shift(DAY / 2)
                if fault == "full disk":
                    before = diary(Path.home()).path.stat().st_size
                    in_child(night)
                    told = diary(Path.home()).path.read_bytes()[before:]
                    note_if(not told.endswith(b"\n") or b"No space left" in told, fault)
                elif rng.random() < KILLS:
                    note_if(in_child(partial(killed_night, rng.randrange(30))), "kill")
                else:
                    night()
            if rng.random() < WIPES:
                note_if((Path.home() / ".cache/agentctl").exists(), "wiped cache")
                shutil.rmtree(Path.home() / ".cache", ignore_errors=True)
            backdate(real_start)


def as_agent(member, start, days, fault):
    account = pwd.getpwnam(member.login)
    become(account.pw_name, account.pw_uid, account.pw_gid)
    os.environ.update(HOME=account.pw_dir, SOAK_FAULT=fault)
    os.chdir(account.pw_dir)
    live(member.runtime, start, days, fault)
    print(member.name, flush=True)


def import_what_nights_use():
    """Once here, or else each agent's process would."""
    for part in ("learn", "recall", "runtimes", "search", "verbs"):
        package = importlib.import_module(f"agentctl.{part}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


if __name__ == "__main__":
    import_what_nights_use()
    start, first, last, every, fault = *map(int, sys.argv[1:5]), sys.argv[5]
    days = [day for day in range(first, last) if day % every == 0]
    roster = Roster()
    for member in filter(roster.is_local, roster.members.values()):
        in_child(partial(as_agent, member, start, days, fault))
