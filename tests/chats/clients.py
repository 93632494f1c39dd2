"""The real clients, each in a process of Node."""

import json
import subprocess
from contextlib import contextmanager

from processes import ROOT

APP = "chats.app:app"


@contextmanager
def node(script):
    """Gives a function that runs one of the script's commands, and returns the chat's state."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", ROOT / "tests/node" / script], text=True, **pipes) as process:

        def run(command, **options):
            print(json.dumps({"command": command} | options), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield run
        finally:
            process.kill()
