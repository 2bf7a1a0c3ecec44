import sqlite3
from contextlib import closing

import pytest

import agentctl
from agentctl.core.home import Home
from agentctl.learn import indexing
from agentctl.learn.learner import Learner
from agentctl.recall.roles import grant
from agentctl.recall.settings import keep_url
from agentctl.recall.sqlite import index_path
from tests.support.postgres import Cluster, sql


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def admin_url(cluster):
    yield cluster.new_database()
    cluster.start()


class Owner:
    """An agent that asks about itself, in this process."""

    def __init__(self, box):
        self.box, self.url = box, None
        self.index = index_path(box.home)

    def connect(self, admin_url):
        self.url = grant(admin_url, "ada")
        keep_url(self.box.home / ".config/agentctl/recall.url", self.url)
        return self

    def ask(self, words, **options):
        return agentctl.query("self", "recall", query=words, **options)

    def items(self, words, **options):
        document = self.ask(words, **options)
        # With a warning, the home's index could have answered in PostgreSQL's place.
        warnings = [it for it in document["warnings"] if it["code"] != "outside_retention"]
        assert (document["errors"], warnings) == ([], [])
        return document["items"]

    def texts(self, words, **options):
        return [item["text"] for item in self.items(words, **options)]

    def update(self):
        return indexing.update(Learner(Home.of_caller()))

    def forget(self, session):
        return indexing.forget(Learner(Home.of_caller()), session)

    def stored(self):
        """Every text in the store that is under test."""
        if self.url:
            return sorted(text for (text,) in sql(self.url, "SELECT text FROM agentctl.messages"))
        with closing(sqlite3.connect(self.index)) as connection:
            return sorted(text for (text,) in connection.execute("SELECT text FROM messages"))


@pytest.fixture
def alone(box):
    return Owner(box)


@pytest.fixture
def connected(box, admin_url):
    return Owner(box).connect(admin_url)


@pytest.fixture(params=["alone", "connected"], ids=["sqlite", "postgres"])
def owner(request):
    return request.getfixturevalue(request.param)
