import pytest

from agentctl.apply.crontab import line, with_lines
from agentctl.core.errors import BadInput

OLD, NEW = (line("0 3 * * *", {}, [word], ">/dev/null") for word in ("old", "new"))
THEIRS = b"MAILTO=ada\r\n\n# caf\xe9\n@reboot  echo 50\\% \n"


def test_our_lines_are_replaced_in_place_and_the_rest_keep_their_bytes():
    assert with_lines(THEIRS, [OLD]) == THEIRS + OLD
    assert with_lines(THEIRS + OLD + THEIRS, [NEW]) == THEIRS + NEW + THEIRS
    assert with_lines(OLD + THEIRS + NEW, []) == THEIRS


def test_lines_that_were_only_moved_or_commented_out_stay():
    assert with_lines(OLD + THEIRS + NEW, [OLD, NEW]) == OLD + THEIRS + NEW
    assert with_lines(b"#" + OLD, []) == b"#" + OLD


def test_a_crontab_of_our_lines_alone_goes_with_them():
    assert with_lines(OLD, []) is None
    assert with_lines(None, []) is None


def test_a_line_break_is_refused():
    with pytest.raises(BadInput):
        line("0 3 * * *", {"FOLDER": "a\nb"}, ["true"], "")
