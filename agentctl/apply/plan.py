"""From what is desired and what was found, the changes that close the gap. All of it is pure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from agentctl.apply import crontab, syntax
from agentctl.apply.desired import Desired, Files, Place
from agentctl.apply.rules import with_rules
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.rules import Rulebook
from agentctl.runtimes.settings import Settings
from agentctl.runtimes.setup import Hook, Integration, UnexpectedShape
from agentctl.store.applied import Displaced, Installed, parse_record, record_path, render_record


class PlannedChange(NamedTuple):
    # None is the crontab.
    path: Path | None
    before: bytes | None
    after: bytes | None
    # What the file is to hold from before the first change of the plan until this one.
    meanwhile: bytes | None = None


class Plan(NamedTuple):
    desired: Desired
    found: Files
    changes: list[PlannedChange]
    # What would be amiss even after the changes.
    findings: list[Problem]


def paths_to_read(desired: Desired, record: bytes | None) -> list[Path]:
    paths = list(desired.files)
    recorded = _recorded(desired.home, record)
    for place in [*recorded, *desired.integrations]:
        paths += [*place.settings_files, *place.own_files(desired.home, Integration())]
        paths += place.rule_files()
        paths += _servers(desired.integrations.get(place, Integration()), recorded.get(place))
    return paths


def plan_files(desired: Desired, found: Files) -> list[PlannedChange]:
    """In an order that is safe to stop anywhere: the record always knows how to undo the rest."""
    record = record_path(desired.home)
    recorded = _recorded(desired.home, found[record])
    undone: dict[Path, bytes | None] = {}
    done: dict[Path, bytes | None] = {}
    installed, meanwhile = [], dict(recorded)
    for place in dict.fromkeys([*recorded, *desired.integrations]):
        ours, old = desired.integrations.get(place, Integration()), recorded.get(place)
        files, new = _set_up(place, ours, desired.rulebooks.get(place), old, found)
        files = {**_own_files(desired.home, place, ours, found), **files}
        forgets = not ours.hook or (old and _remembered(old) - _remembered(new))
        (undone if forgets else done).update(files)
        # A file that both loses and gains cannot come before the record, nor after it.
        if old and forgets and _remembered(new) - _remembered(old):
            rules = list(dict.fromkeys([*(old.rules or ()), *(new.rules or ())]))
            meanwhile[place] = replace(
                old, settings=new.settings | old.settings, rules=rules or UNSET
            )
        if ours.hook:
            installed.append(new)
    after = {**undone, **desired.files, record: render_record(installed), **done}
    both = render_record(list(meanwhile.values())) if meanwhile != recorded else None
    return [
        PlannedChange(path, found[path], new, both if path == record else None)
        for path, new in after.items()
        if new != found[path]
    ]


def plan_crontab(desired: Desired, found: bytes | None) -> list[PlannedChange]:
    after = crontab.with_lines(found, desired.cron_lines)
    return [] if after == found else [PlannedChange(None, found, after)]


def _remembered(installed: Installed) -> set[object]:
    return {*installed.settings, *(installed.rules or ())}


def _recorded(home: Path, record: bytes | None) -> dict[Place, Installed]:
    installed = parse_record(home, record)
    return {Place(i.runtime, Path(i.root)): i for i in installed if i.runtime in RUNTIMES}


def _servers(ours: Integration, old: Installed | None) -> dict[Path, Hook | None]:
    """By file. That of a runtime which never had our server is not even read."""
    servers: dict[Path, Hook | None] = {Path(old.server): None} if old and old.server else {}
    return servers | dict([ours.server] if ours.server else [])


def _own_files(home: Path, place: Place, ours: Integration, found: Files) -> Files:
    place.setup.check_stored(home, found)
    theirs = place.setup.persons_files(place.root, found)
    if theirs and ours.hook:
        raise AgentctlError(
            f"will not replace {theirs[0]}, which a person has written or edited",
            hint="rename it or delete it, and apply again; keep formatters away from it",
            code="not_ours",
        )
    wanted = place.own_files(home, ours).items()
    return {
        path: text.encode() if text is not None else None
        for path, text in wanted
        if path not in theirs
    }


def _set_up(
    place: Place, ours: Integration, book: Rulebook | None, old: Installed | None, found: Files
) -> tuple[Files, Installed]:
    setup, servers = place.setup, _servers(ours, old)
    paths = list(dict.fromkeys([*place.settings_files, *servers]))
    files = {
        path: None if text is None else text.encode()
        for path, text in place.rule_files(book).items()
    }
    made = [str(path) for path in paths if found[path] is None or (old and str(path) in old.made)]
    displaced: dict[str, Displaced] = {}
    ruled, rules = with_rules(paths[0], found[paths[0]], book, (old and old.rules) or ())
    for path in paths:
        content = ruled if path == paths[0] else found[path]
        before = place.parse(path, content)
        try:
            settings = setup.with_server(before, servers[path]) if path in servers else before
            if path in place.settings_files:
                settings = setup.with_hooks(path, settings, ours)
            if path == paths[0]:
                model = setup.model_settings(ours.model, settings) if ours.model else {}
                settings, displaced = _with_values(settings, model, old.settings if old else {})
        except UnexpectedShape as error:
            raise syntax.BadSettings(path, error) from error
        if settings != before:
            content = syntax.render(path, settings, content, setup.SYNTAX)
        if content is None or content == found[path]:
            files[path] = content
            continue
        # A comment that someone has written in it since keeps the file.
        files[path] = content if str(path) not in made or content.strip(b"{} \t\r\n") else None
    made = [path for path in made if files[Path(path)] is not None]
    server = next((str(path) for path, command in servers.items() if command), UNSET)
    return files, Installed(
        runtime=place.runtime,
        root=str(place.root),
        made=made,
        settings=displaced,
        events=list(ours.thinking),
        server=server,
        rules=rules or UNSET,
    )


def _with_values(
    settings: Settings, values: Mapping[str, str], old: Mapping[str, Displaced]
) -> tuple[Settings, dict[str, Displaced]]:
    displaced = {
        key: Displaced(ours=value, earlier=old[key].earlier if key in old else _at(settings, key))
        for key, value in values.items()
    }
    # A value that someone has changed since is theirs, and stays.
    restored = {key: was.earlier for key, was in old.items() if _at(settings, key) == was.ours}
    for key, value in {**restored, **values}.items():
        settings = _with_value(settings, key, value)
    return settings, displaced


def _at(settings: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        settings = settings.get(key, UNSET) if isinstance(settings, dict) else UNSET
    return settings


def _with_value(settings: Settings, dotted: str, value: object) -> Settings:
    """UNSET takes the key out, and with it a table that held nothing else."""
    key, _, rest = dotted.partition(".")
    if rest:
        table = settings.get(key) or {}
        if not isinstance(table, dict):
            raise UnexpectedShape(f"`{key}` is not a table of settings")
        value = _with_value(table, rest, value) or UNSET
    return {name: each for name, each in {**settings, key: value}.items() if each is not UNSET}
