"""Every code block of the manual runs. The blocks of a page run in order, in one namespace and folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
KEYS = ("OPENAI_", "ANTHROPIC_", "AWS_", "GOOGLE_", "GEMINI_")


@pytest.mark.packages
@pytest.mark.sqlite
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_code_of_each_page_runs(page, tmp_path):
    # The README's commands install and test the project; `make dist-check` and CI run those.
    languages = ["python"] if page.parent == ROOT else ["python", "sh"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(KEYS)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    command = [sys.executable, Path(__file__).with_name("run_page.py"), page, *languages]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    assert set(re.findall(r"^```(\w+)", page.read_text(), re.MULTILINE)) <= {"python", "sh", "text"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_of_each_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
