"""Runs the code blocks of a Markdown page. usage: run_page.py PAGE LANGUAGE..."""

import ast
import asyncio
import re
import subprocess
import sys
import types
from pathlib import Path

page, *languages = sys.argv[1:]
text = Path(page).read_text(encoding="utf-8")
module = sys.modules["page"] = types.ModuleType("page")

with asyncio.Runner() as runner:
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        language, code = block.groups()
        if language not in languages:
            continue
        if language == "sh":
            subprocess.run(["sh", "-e", "-c", code], check=True)
            continue
        padded = "\n" * text.count("\n", 0, block.start(2)) + code
        if coroutine := eval(compile(padded, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module)):
            runner.run(coroutine)
