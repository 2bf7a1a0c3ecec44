"""A link inside a skill becomes a copy of what it leads to, so that no home is given a link."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from agentctl.store.library.content import BadContent, check_path, check_size
from agentctl.store.library.copies import File

_MAX_HOPS = 40


def with_links(files: Sequence[File], links: Mapping[str, str]) -> list[File]:
    """`links` has each one's target. They are followed among `files`, and never on a disk."""
    at_path = {file.path: file for file in files}
    folders: dict[str, set[str]] = {}
    for path in (*at_path, *links):
        while path:
            path, _, name = path.rpartition("/")
            folders.setdefault(path, set()).add(name)

    def walk(shown: str, real: str, inside: tuple[str, ...]) -> Iterator[File]:
        check_path(shown)
        if real in links:
            link, real = real, _target(real, links)
            if real in inside:
                raise _refusal(link, "to a folder that holds it")
            if real not in at_path and real not in folders:
                raise _refusal(link, "to no file of the skill")
        if real in at_path:
            yield replace(at_path[real], path=shown)
        for name in sorted(folders.get(real, ())):
            yield from walk(f"{shown}/{name}", f"{real}/{name}", (*inside, real))

    found, size = [], 0
    for name in sorted(folders.get("", ())):
        for file in walk(name, name, ("",)):
            found.append(file)
            check_size(len(found), size := size + len(file.content))
    return found


def _target(link: str, links: Mapping[str, str]) -> str:
    place: list[str] = []
    ahead, hops = link.split("/")[::-1], 0
    while ahead:
        if (part := ahead.pop()) in ("", "."):
            continue
        target = links.get("/".join([*place, part]))
        if (part == ".." and not place) or (target or "").startswith("/"):
            raise _refusal(link, "out of the skill's folder")
        if target is None:
            place = place[:-1] if part == ".." else [*place, part]
        elif (hops := hops + 1) > _MAX_HOPS:
            raise _refusal(link, "in a circle")
        else:
            ahead += target.split("/")[::-1]
    return "/".join(place)


def _refusal(link: str, where: str) -> BadContent:
    return BadContent(
        f"cannot take {link!r}: it is a link that leads {where}",
        hint="put a copy of the file in its place, or a relative link within the folder",
    )
