import os
import pwd
from typing import get_type_hints

import msgspec
import pytest

from agentctl.core.errors import Denied
from agentctl.operations import table
from agentctl.operations.base import Operation
from agentctl.operations.here import operate_here
from agentctl.store.ledger.roster import Member


def test_no_two_operations_share_a_name():
    assert len(table.OPERATIONS) == len(Operation.__subclasses__())


@pytest.mark.parametrize("kind", table.OPERATIONS.values())
def test_a_request_and_its_result_can_cross_to_a_worker(kind):
    assert kind.result_type() == get_type_hints(kind.perform)["return"]
    for each in (kind, kind.result_type()):
        assert "CustomType" not in repr(msgspec.inspect.type_info(each))


@pytest.mark.parametrize("kind", table.OPERATIONS.values())
@pytest.mark.parametrize("login", ["daemon", "no-such-user"])
def test_no_user_may_run_one_for_another(kind, login, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: pwd.getpwnam("nobody").pw_uid)
    request = kind(*[None] * len(kind.__struct_fields__))

    with pytest.raises(Denied, match="only root or 'ada' itself"):
        operate_here(Member(name="ada", user=login), request)
