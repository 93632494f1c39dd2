"""The fixtures import what they need, since pytest loads this file even where that is not installed."""

import asyncio

import pytest


@pytest.fixture(scope="session")
def postgres():
    from chats.postgres import postgres_server

    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/chats.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def chats(url):
    from uimessage.chats import Chats

    yield (chats := Chats(url))
    asyncio.run(chats.aclose())


@pytest.fixture
def other(url):
    """Another worker: it shares nothing with `chats` but the database."""
    from uimessage.chats import Chats

    yield (chats := Chats(url))
    asyncio.run(chats.aclose())
