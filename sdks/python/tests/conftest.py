"""These tests run against the nodes that cluster-tests/tests/cluster/clients/suite.rs starts."""

import os
from uuid import uuid4

import pytest

from tailwater_client import Client


@pytest.fixture(scope="session")
def client():
    with Client(os.environ["PLAIN_NODE"]) as client:
        yield client


@pytest.fixture
def table():
    """A name that nothing has yet."""
    return f"t_{uuid4().hex}"


@pytest.fixture
def endless():
    """A query that gives no row and does not end."""
    return "SELECT count(*) FROM generate_series(1, 9000000000000000) AS s(n) WHERE n % 7 = 9"
