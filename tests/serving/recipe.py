"""A recipe of examples/, with the scripted replies and with its saves in files."""

import importlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uimessage as ui
from serving import replies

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
ui.abort_on_sigterm(float(os.environ.get("GRACE", 1)))
if hasattr(recipe, "settings"):
    from django.db import connection, connections, models

    # WhiteNoise is sync only, so Django runs the view under an executor that quits when the view returns.
    recipe.settings.MIDDLEWARE = [
        "django.middleware.gzip.GZipMiddleware",
        *os.environ.get("MIDDLEWARE", "").split(),
    ]
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": FOLDER / "django.db"}
    connections.settings = connections.configure_settings({"default": database})

    class Chat(models.Model):
        id = models.TextField(primary_key=True)
        messages = models.JSONField()

        class Meta:
            app_label = "chats"

    def create_table():
        with connection.schema_editor() as editor:
            editor.create_model(Chat)

    async def save(id, messages):
        await Chat.objects.aupdate_or_create(id=id, defaults={"messages": messages})
        recipe.chats[id] = (await Chat.objects.aget(id=id)).messages

    with ThreadPoolExecutor() as pool:
        pool.submit(create_table).result()
    recipe.save, app = save, recipe.get_asgi_application()
