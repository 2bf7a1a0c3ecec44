import pytest

from agentctl.fleet.hints import on_host


@pytest.mark.parametrize(
    "hint",
    [
        "run `sudo agentctl apply ada`",
        "run `sudo agentctl agents set ada workspace FOLDER`",
        "`agentctl sessions ada list` shows them",
        "`sudo agentctl curate archive ada self-review` takes it out",
        "allow it more time with --timeout",
        "try again",
    ],
)
def test_what_works_from_the_control_host_is_left_alone(hint):
    assert on_host(hint, "far") == hint


@pytest.mark.parametrize(
    ("hint", "placed"),
    [
        ("run `sudo apt install cron`", "run `sudo apt install cron` on host 'far'"),
        ("`agentctl diff self` checks it", "`agentctl diff self` on host 'far' checks it"),
        (
            "run `mkdir -p /w`, or `sudo agentctl agents unset ada workspace`",
            "run `mkdir -p /w` on host 'far', or `sudo agentctl agents unset ada workspace`",
        ),
        ("set `hooks = true` in it", "on host 'far', set `hooks = true` in it"),
    ],
)
def test_what_needs_a_shell_there_names_the_host_once(hint, placed):
    assert on_host(hint, "far") == placed == on_host(placed, "far")
