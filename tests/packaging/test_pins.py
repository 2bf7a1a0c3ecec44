"""The pins that CI and the Debian package install from. `packaging/pin` writes them."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.sandbox import REPO

PINS = REPO / "packaging/pins"
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
PLATFORMS = ("linux", "darwin")
PIN = re.compile(r"[\w.-]+==[\w.!+]+( ; [^\\\n]+)?( \\\n +--hash=sha256:[0-9a-f]{64})+\n")


def asked_for():
    """Each file of pins, with the requirements that it must satisfy."""
    settings = tomllib.loads((REPO / "pyproject.toml").read_text())
    project, groups = settings["project"], settings["dependency-groups"]
    extras = [it for extra in project["optional-dependencies"].values() for it in extra]
    runtime = project["dependencies"] + extras
    build = settings["build-system"]["requires"] + groups["build"]
    programs = {path.stem: uncommented(path).splitlines() for path in PINS.glob("*.in")}
    return {"runtime": runtime, "build": build, "dev": runtime + build + groups["dev"], **programs}


def uncommented(path):
    return re.sub(r"(?m)^(#.*)?\n", "", path.read_text())


def in_force(lines, python, platform):
    where = {"python_version": python, "python_full_version": f"{python}.0"}
    return [
        requirement
        for requirement in map(Requirement, lines)
        if not requirement.marker or requirement.marker.evaluate(where | {"sys_platform": platform})
    ]


def versions(name, python, platform):
    lines = re.findall(r"(?m)^(\w.*) \\$", (PINS / f"{name}.txt").read_text())
    return {
        it.name: str(it.specifier).removeprefix("==") for it in in_force(lines, python, platform)
    }


@pytest.mark.parametrize("name", asked_for())
def test_every_pin_is_one_version_with_hashes_and_no_address(name):
    path = PINS / f"{name}.txt"
    assert PIN.sub("", uncommented(path)) == ""
    assert "://" not in path.read_text()


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("python", PYTHONS)
def test_the_pins_satisfy_the_project_and_ci_tests_what_the_package_holds(python, platform):
    for name, lines in asked_for().items():
        pinned = versions(name, python, platform)
        unmet = [
            str(it)
            for it in in_force(lines, python, platform)
            if it.name != "agentctl"
            and not ((pin := pinned.get(canonicalize_name(it.name))) and pin in it.specifier)
        ]
        assert unmet == [], f"{name}.txt is out of date: run packaging/pin"

    tested = versions("dev", python, platform)
    for name in ("runtime", "build"):
        assert versions(name, python, platform).items() <= tested.items()
