import pytest

from tests.support.system import wait_for


def test_a_failing_assert_in_a_helper_prints_its_values():
    with pytest.raises(AssertionError, match=r"waiting for rain\s+assert [\d.]+ < [\d.]+"):
        wait_for(lambda: False, "rain", seconds=0)
