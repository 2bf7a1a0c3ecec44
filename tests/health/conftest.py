import pytest

from tests.support.history import Past


@pytest.fixture
def past(box):
    """An agent whose learning was turned on ten days ago, and that dreamt just now."""
    past = Past(box.home)
    past.applied(10)
    past.dream(0)
    return past
