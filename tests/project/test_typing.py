"""Both type checkers accept typical use, and the stub matches the extension."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.packages

USAGE = Path(__file__).with_name("usage.py")


@pytest.mark.parametrize(
    "command",
    [
        ["mypy", "--strict", USAGE],
        ["pyright", "--pythonpath", sys.executable, USAGE],
        ["mypy.stubtest", "uimessage._core"],
    ],
    ids=lambda command: command[0],
)
def test_each_type_checker_accepts_typical_use(command, tmp_path):
    result = subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
