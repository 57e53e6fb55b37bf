import pytest

from tests.connect import servers
from tests.support.needs import lacking


@pytest.fixture
def database():
    if servers.postgres_folder() is None:
        lacking("PostgreSQL's initdb is not found")
    with servers.postgres() as running:
        yield running
