"""`usage` beside ccusage, on other people's real transcripts."""

import pytest

from tests.support import ccusage
from tests.support.runtimes import only_loopback
from tests.support.system import require


@pytest.mark.parametrize("name", ["public", "public-more"])
def test_each_day_and_model_has_the_tokens_and_dollars_that_ccusage_gives(box, public, name):
    require(ccusage.CCUSAGE.exists(), "ccusage, from .ci/install-runtimes")
    if not (home := public.with_name(name) / "claude").is_dir():
        pytest.skip(f"{name} is not beside this checkout")
    box.with_home(home).env["TZ"] = "America/Los_Angeles"

    with only_loopback():
        expected = ccusage.theirs(box.env)
        done = box.run("usage", "--by", "day", "--by", "model")

    assert len(expected) > 25 and done.json()["errors"] == done.json()["warnings"] == []
    assert ccusage.ours(done.items) == pytest.approx(expected, rel=0, abs=1e-8)
