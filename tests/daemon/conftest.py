import pytest

from tests.daemon.parts import Stepped
from tests.daemons import Daemon


@pytest.fixture
def daemon(channel):
    with Daemon(channel) as running:
        yield running


@pytest.fixture
def stepped(channel):
    with Stepped(channel) as insides:
        yield insides
