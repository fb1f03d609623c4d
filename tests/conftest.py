import os

import pytest
from hypothesis import settings

from harnesslab.models import transport
from support import Server

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """An empty working directory, no key, and no real waiting between sends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transport, "FIRST_WAIT", 0.0005)
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "AZURE_OPENAI_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    running = Server()
    yield running
    running.close()
