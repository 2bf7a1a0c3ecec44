import pytest

from tests.library.desk import Desk


@pytest.fixture
def desk(box):
    return Desk(box)
