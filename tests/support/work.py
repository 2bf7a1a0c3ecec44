"""Stretches of a Claude Code session in which something goes wrong, or is asked again."""

import itertools

from tests.support.transcripts import call, reply, result, user, write_claude

_call_ids = map("call-{}".format, itertools.count())


def session_id(number):
    return f"{number:08x}-cccc-4ccc-8ccc-333333333333"


def write_sessions(box, count, records_of, first=0):
    for number in range(first, first + count):
        write_claude(box, *records_of(number), session=session_id(number))


def shell(command, output, is_error=False):
    id = next(_call_ids)
    return [call(id, "Bash", {"command": command}), result(id, output, is_error)]


def failure(number, error="Cannot find module"):
    """With its fix."""
    output = f"Exit code 1\nError: {error} /srv/app{number}/x.js, build {number}"
    failed = shell("npm test", output, is_error=True)
    return [*failed, *shell("npm install", "added 3"), *shell("npm test", "ok")]


def correction(said="No, use pnpm in this repository."):
    return [reply("I will use npm."), user(said), *shell("pnpm install", "ok")]
