import pytest

from tests.support.system import wait_for


def test_a_failing_assert_in_a_helper_prints_its_values():
    with pytest.raises(AssertionError, match=r"waiting for rain\s+assert [\d.]+ < [\d.]+"):
        wait_for(lambda: False, "rain", seconds=0)


def test_the_fuzz_targets_fit_the_source():
    """No other test runs them, so a rename would break them unnoticed."""
    from tests.fuzz import homes, sayings, texts, transcripts  # noqa: F401

    texts.ledger(b"runtime: pi\n")
