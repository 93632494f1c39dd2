"""Installs what `make dist` built, each way into a clean environment outside the checkout, and uses it.

usage: installs.py [PYTHON...]      The wheel is tried on each; the other ways, on the first.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
DIST = ROOT / "dist"
WITHOUT_RUST = os.pathsep.join(
    folder for folder in os.environ["PATH"].split(os.pathsep) if not shutil.which("cargo", path=folder)
)


def check(name, python, *requirement, path=os.environ["PATH"], lowest=False):
    with tempfile.TemporaryDirectory() as folder:
        scripts = Path(folder, "env", "bin")

        def run(*command):
            environment = os.environ | {"PATH": path, "VIRTUAL_ENV": str(scripts.parent)}
            result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            if result.returncode:
                sys.exit(f"failed: {name} on {python}\n{result.stdout}{result.stderr}")

        run(python, "-m", "venv", "env")
        if lowest:
            wanted = ["--all-extras", "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml"]
            run(sys.executable, "-m", "uv", "pip", "install", "-q", "--python", scripts / "python", *wanted)
        run(scripts / "pip", "install", "-q", *requirement)
        run(scripts / "uimessage", "convert", ROOT / "examples/bulk/chats.jsonl")
        run(scripts / "pip", "install", "-q", "uimessage[server]")
        run(scripts / "python", ROOT / "tests/project/run_page.py", ROOT / "README.md", "python")
        if path is WITHOUT_RUST:
            run(scripts / "pip", "install", "-q", "pytest")
            run(
                scripts / "python",
                "-m",
                "pytest",
                "-q",
                "-p",
                "no:cacheprovider",
                "--needs=nothing",
                ROOT / "tests",
            )
        if lowest:
            run(scripts / "python", ROOT / "tests/project/run_page.py", ROOT / "docs/tools.md", "python")
    print(f"ok: {name} on {python}", flush=True)


pythons = sys.argv[1:] or [sys.executable]
wheel = ["--find-links", DIST, "--only-binary", "uimessage", "uimessage"]
for python in pythons:
    check("the wheel", python, *wheel, path=WITHOUT_RUST)
check("the wheel with the lowest dependencies", pythons[0], *wheel, path=WITHOUT_RUST, lowest=True)
check("the sdist", pythons[0], *DIST.glob("*.tar.gz"))
check("the repository", pythons[0], f"git+{ROOT.as_uri()}")
