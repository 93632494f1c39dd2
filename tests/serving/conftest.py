import uuid

import pytest

from processes import free_port, redis_server


@pytest.fixture
def id():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serving")


@pytest.fixture(scope="module")
def redis_url(folder):
    with redis_server(folder, port := free_port()):
        yield f"redis://127.0.0.1:{port}"
