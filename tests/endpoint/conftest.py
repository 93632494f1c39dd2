import os

import pytest


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    """No key, URL or proxy of the machine reaches a test."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
