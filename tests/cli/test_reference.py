import pytest

from agentctl.cli.reference import PAGE, reference, walk
from agentctl.cli.root import root
from agentctl.cli.verb import Verb
from agentctl.verbs.table import VERBS


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run python -m agentctl.cli.reference"


# `library show` fills that query from the entry's record, and `--follow` keeps its own cursor.
@pytest.mark.parametrize(
    "verb", [it for it in VERBS if it not in ("library.copies", "sessions.follow")]
)
def test_every_field_of_a_query_has_a_flag(verb):
    [command] = [
        ctx.command
        for ctx in walk(root())
        if isinstance(ctx.command, Verb)
        and verb in (ctx.info_name, f"{ctx.parent.info_name}.{ctx.info_name}")
    ]
    flags = {param.name.removeprefix("no_") for param in command.params}
    # The time zone is that of the process.
    assert flags >= set(VERBS[verb].query.__struct_fields__) - {"utc_offsets"}
