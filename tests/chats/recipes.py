"""The manual's views for Django and Flask, as they are written there, on the tests' chats and model."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import path

import uimessage as ui
from uimessage.chats import Chats
from uimessage.testing import ScriptedModel

OWNER = "the id of the user who is logged in"

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
chats = Chats(os.environ["DATABASE"])
model = ScriptedModel(lambda _: " ".join(map(str, range(40))), delay=0.02)
page = {"__name__": __name__, "ui": ui, "chats": chats, "answer": lambda turn: turn.stream_text(model)}

manual = (Path(__file__).parents[2] / "docs/django-flask.md").read_text()
for block in re.findall(
    r"```python\n((?:from django|import flask).*?)(?:```|^response)", manual, re.S | re.M
):
    exec(block, page)


async def logged_in(request):
    async def auser():
        return SimpleNamespace(pk=OWNER)

    request.auser = auser
    return await page["django_chat"](request)


urlpatterns = [path("api/chat", logged_in)]
django_app, flask_app = get_asgi_application(), page["flask_app"]
