"""The table of verbs names modules by strings, which mypy and import-linter cannot follow."""

import tomllib
from typing import Any, get_args, get_type_hints

import pytest

from agentctl.verbs.table import VERBS
from tests.support.sandbox import REPO


def choices(hint, among):
    return set(get_args(hint)) if among(hint) else {hint}


@pytest.mark.parametrize("name", VERBS)
def test_each_line_names_a_function_that_takes_its_query_and_gives_its_rows(name):
    verb = VERBS[name]
    hints = get_type_hints(verb.load().run)
    rows = {verb.shape.row, *([verb.variant[1].row] if verb.variant else [])}
    lists = choices(hints["return"], lambda hint: getattr(hint, "__origin__", None) is not list)

    assert list(hints) == ["home", "query", "problems", "return"]
    assert verb.query in choices(hints["query"], get_args)
    assert {get_args(each)[0] for each in lists} in (rows, {Any})
    for shape in [verb.shape, *(verb.variant or ())[1:]]:
        assert set(shape.order) <= set(shape.row.__struct_fields__)


def test_a_verb_outside_its_package_is_still_kept_from_importing_a_write():
    contracts = tomllib.loads((REPO / "pyproject.toml").read_text())["tool"]["importlinter"]
    [contract] = [it for it in contracts["contracts"] if it["name"].startswith("Workers run")]
    outside = {verb.load().__name__ for verb in VERBS.values() if verb.package != "verbs"}

    assert outside == set(contract["source_modules"])
