"""Selects tests by what they need, and runs each `async def` test on an event loop of its own."""

import ast
import asyncio
import inspect
import os
import subprocess

import pytest

from processes import ROOT

HUNG = float(os.environ.get("TEST_SECONDS", 180))
NEEDS = {
    "packages": "the Python packages of the dependency groups `full` and `lint`",
    "node": "Node, and `npm ci` in tests/node",
    "redis": "redis-server",
    "postgres": "PostgreSQL's server and psql",
    "sqlite": "the command sqlite3",
    "browser": "Chromium",
    "java": "Java, for Spark",
}


def pytest_configure(config):
    for marker, need in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: needs {need}")


def pytest_addoption(parser):
    parser.addoption(
        "--needs",
        choices=["nothing", "more"],
        help="run only the tests that need nothing but pytest and the package, or only the others",
    )


def pytest_ignore_collect(collection_path, config):
    """Leave out a module that is marked `packages` without importing it, which would fail."""
    if config.getoption("needs") == "nothing" and collection_path.match("test_*.py"):
        statements = map(ast.unparse, ast.parse(collection_path.read_bytes()).body)
        if any(each.startswith("pytestmark = ") and "mark.packages" in each for each in statements):
            return True
    return None


def pytest_collection_modifyitems(config, items):
    if wanted := config.getoption("needs"):
        kept, left = [], []
        for item in items:
            needs = "more" if any(marker.name in NEEDS for marker in item.iter_markers()) else "nothing"
            (kept if needs == wanted else left).append(item)
        config.hook.pytest_deselected(items=left)
        items[:] = kept


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), HUNG))
    return True


@pytest.fixture(autouse=True)
def no_aws_profile(monkeypatch):
    """Keep the developer's own settings out of Bedrock's URL."""
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture(scope="module")
def node():
    """A process that drives the real chat clients."""
    command = ["node", ROOT / "tests/node/chat.mjs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as node:
        yield node
