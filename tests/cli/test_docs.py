"""Every link in the docs, and every page that the source names, leads somewhere."""

import re
from collections import Counter
from functools import cache

import pytest

from tests.support.sandbox import REPO

README = REPO / "README.md"
PAGES = [REPO / "CONTRIBUTING.md", *sorted((REPO / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))


@cache
def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    counts = Counter(re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings)
    return {f"{it}-{n}" if n else it for it, count in counts.items() for n in range(count)}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page)))

    assert [link for link in links if not resolves(link, page)] == []


def test_every_page_that_the_source_names_exists():
    named = {
        link
        for pattern in ("agentctl/**/*.py", "proxy/**/*.py", "packaging/**/*", "manifests/*")
        for path in REPO.glob(pattern)
        if path.is_file()
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text(errors="replace"))
    }

    assert named
    assert {link for link in named if not resolves(link, README)} == set()


def test_the_readme_lists_every_page_once():
    listed = re.findall(r"(?m)^\| \[[^]]+\]\(([^)]+)\)", prose(README).partition("\n## Docs\n")[2])

    assert sorted(REPO / path for path in listed) == sorted(PAGES)
