"""The example scripts run."""

import json
import subprocess
import sys
from pathlib import Path

from chat import OPEN, delta, to_sse

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, *arguments):
    command = [sys.executable, "-X", "utf8", EXAMPLES / script, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)


def test_the_demo_saves_the_continued_message():
    saved = json.loads(run("demo.py").stdout.splitlines()[-1])
    assert (saved["id"], saved["parts"][3]["state"]) == ("a1", "output-available")
    assert saved["parts"][-1]["text"] == "Refunded €19.50."


def test_the_relay_prints_what_it_has_and_says_if_it_was_cut(tmp_path):
    for whole in True, False:
        (capture := tmp_path / "reply.ui.sse").write_bytes(to_sse(OPEN, delta("Hi"), done=whole))
        result = run("relay.py", capture)
        assert json.loads(result.stdout)["modelMessages"][0]["content"] == [{"type": "text", "text": "Hi"}]
        assert (result.returncode, "cut short" in result.stderr) == (not whole, not whole)
