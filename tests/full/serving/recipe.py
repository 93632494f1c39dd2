"""A recipe of examples/, with the scripted replies and with its saves in files."""

import importlib
import json
import os
from pathlib import Path

from full.serving import replies

FOLDER = Path(os.environ["FOLDER"])


class Chats(dict):
    def __setitem__(self, id, messages):
        super().__setitem__(id, messages)
        with (FOLDER / f"{id}.jsonl").open("a") as file:
            file.write(json.dumps({"messages": messages}) + "\n")
        (FOLDER / "counts.json").write_text(json.dumps(replies.counts))


recipe = importlib.import_module(os.environ["RECIPE"])
recipe.chats = Chats()
recipe.answer = lambda writer, messages: replies.answer(writer, messages, FOLDER / "recipe.gate")
app = recipe.app
if hasattr(recipe, "settings"):
    recipe.settings.MIDDLEWARE = ["django.middleware.gzip.GZipMiddleware"]
    app = recipe.get_asgi_application()
