"""From what is wanted and what was found, the writes that close the gap. All of it is pure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from agentctl.apply import crontab, settings_file
from agentctl.apply.record import Displaced, Installed, parse_record, record_path, render_record
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.settings import Settings
from agentctl.runtimes.setup import Hook, UnexpectedShape

# None is a file that does not exist.
Files = Mapping[Path, bytes | None]


class Place(NamedTuple):
    runtime: str
    root: Path

    @property
    def settings_file(self) -> Path:
        return RUNTIMES[self.runtime].setup.settings_file(self.root)


class Fitting(NamedTuple):
    """What goes in one runtime's folder. The default is nothing."""

    hook: Hook | None = None
    model: str | None = None


class Wanted(NamedTuple):
    home: Path
    # Those that are wholly ours.
    files: Files
    fittings: Mapping[Place, Fitting]
    cron_lines: Sequence[bytes]


class Write(NamedTuple):
    # None is the crontab.
    path: Path | None
    before: bytes | None
    after: bytes | None


def paths_to_read(wanted: Wanted, record: bytes | None) -> list[Path]:
    paths = list(wanted.files)
    for place in [*_recorded(wanted.home, record), *wanted.fittings]:
        paths += [place.settings_file, *RUNTIMES[place.runtime].setup.hook_files(place.root, None)]
    return paths


def plan_files(wanted: Wanted, found: Files) -> list[Write]:
    """In an order that is safe to stop anywhere: the record always knows how to undo the rest."""
    record = record_path(wanted.home)
    recorded = _recorded(wanted.home, found[record])
    undone: dict[Path, bytes | None] = {}
    done: dict[Path, bytes | None] = {}
    installed = []
    for place in dict.fromkeys([*recorded, *wanted.fittings]):
        fitting, old = wanted.fittings.get(place, Fitting()), recorded.get(place)
        files, new = _fit(place, fitting, old, found)
        forgets = not fitting.hook or (old and old.settings.keys() - new.settings.keys())
        (undone if forgets else done).update(files)
        if fitting.hook:
            installed.append(new)
    after = {**undone, **wanted.files, record: render_record(installed), **done}
    return [Write(path, found[path], new) for path, new in after.items() if new != found[path]]


def plan_crontab(wanted: Wanted, found: bytes | None) -> list[Write]:
    after = crontab.with_lines(found, wanted.cron_lines)
    return [] if after == found else [Write(None, found, after)]


def _recorded(home: Path, record: bytes | None) -> dict[Place, Installed]:
    installed = parse_record(home, record)
    return {Place(i.runtime, Path(i.root)): i for i in installed if i.runtime in RUNTIMES}


def _fit(
    place: Place, fitting: Fitting, old: Installed | None, found: Files
) -> tuple[Files, Installed]:
    setup, path = RUNTIMES[place.runtime].setup, place.settings_file
    before = settings_file.parse(path, found[path])
    try:
        settings = setup.with_hook(before, fitting.hook)
    except UnexpectedShape as error:
        raise settings_file.BadSettings(path, error) from error
    model = setup.model_settings(fitting.model) if fitting.model else {}
    settings, displaced = _with_values(settings, model, old.settings if old else {})
    was_made = found[path] is None or bool(old and old.made_settings_file)
    if settings == before:
        content = found[path]
    elif was_made and not settings:
        content = None
    else:
        content = settings_file.render(settings, like=found[path])
    files = {
        file: None if text is None else text.encode()
        for file, text in setup.hook_files(place.root, fitting.hook).items()
    }
    return {**files, path: content}, Installed(
        runtime=place.runtime,
        root=str(place.root),
        made_settings_file=was_made,
        settings=displaced,
    )


def _with_values(
    settings: Settings, values: Mapping[str, str], old: Mapping[str, Displaced]
) -> tuple[Settings, dict[str, Displaced]]:
    displaced = {
        key: Displaced(
            ours=value, earlier=old[key].earlier if key in old else settings.get(key, UNSET)
        )
        for key, value in values.items()
    }
    # A value that someone has changed since is theirs, and stays.
    restored = {key: was.earlier for key, was in old.items() if settings.get(key) == was.ours}
    merged = {**settings, **restored, **values}
    return {key: value for key, value in merged.items() if value is not UNSET}, displaced
