import os
import pwd
from typing import get_type_hints

import msgspec
import pytest

from agentctl.core.errors import Denied
from agentctl.operations import table
from agentctl.operations.base import Operation
from agentctl.operations.here import operate_here
from agentctl.store.journal.verdicts import Proposal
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


def test_the_audit_log_gets_no_text_of_a_lesson_and_no_secret():
    text = {"description": "private", "body": "private"}
    skill = Proposal(action="create", kind="skill", runtime="pi", name="deploy", **text)
    requests = [
        table.Adopt("c-1", **text),
        table.ReceiveSkill(skill, "ada"),
        table.SetRecallUrl("postgresql://ada:private@db/recall"),
        table.StartThinking("private", False, False, None, None),
    ]

    assert [it.for_the_log() for it in requests] == [
        {"id": "c-1", "edited": True},
        {"name": "deploy", "sender": "ada"},
        {},
        {},
    ]


def test_a_command_of_roots_choice_is_logged_even_in_a_dry_run_but_not_its_text():
    subject = table.TuningSubject("brief", None, None, None)
    choices = table.Choices(model_command="ask --key private", model="tiny", preferences="private")
    logged = {"name": "brief", "model": "tiny", "model_command": True, "preferences": True}

    dry, draft = (
        table.Tune(subject, True, False, choices),
        table.DraftTasks("brief", None, 5, choices),
    )

    assert (dry.is_change(), dry.for_the_log()) == (True, logged | {"dry_run": True})
    assert (draft.is_change(), draft.for_the_log()) == (True, logged)
    assert not table.Tune(subject, True, False, table.Choices(model="tiny")).is_change()
