"""Django and Flask on `Chats`, under real servers."""

import asyncio
import signal

import pytest

import uimessage as ui
from chats.turns import question, texts
from serving.servers import Reading, serve
from uimessage.chats import Chats

pytestmark = pytest.mark.packages

OWNER = "the id of the user who is logged in"
SERVERS = {
    "django": ("django_app", "uvicorn"),
    "flask": ("flask_app", "gunicorn", "--preload"),
    "flask-on-gevent": ("flask_app", "gunicorn", "-k", "gevent"),
}


async def stored(url, id):
    async with Chats(url) as chats:
        return await chats.load(id, owner=OWNER)


@pytest.mark.parametrize(
    ("name", "url"),
    [("django", "sqlite"), ("flask", "sqlite"), ("flask-on-gevent", "postgresql")],
    indirect=["url"],
)
def test_a_view_answers_refuses_and_saves_an_unread_reply_at_sigterm(name, url, tmp_path):
    setup = SERVERS[name]
    with serve(tmp_path, *setup[1:], app=f"chats.recipes:{setup[0]}", DATABASE=url) as server:
        reply = ui.assemble(
            server.http.post("/api/chat", json={"id": "c", "message": question("u1")}).content
        )
        with server.post("c", "u2", "/api/chat") as response:
            Reading(response).until(b"text-delta")
        refused = [{"id": "c", "message": question("u1")}, {"id": "c"}]
        assert [server.http.post("/api/chat", json=body).status_code for body in refused] == [409, 400]
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)
    chat = asyncio.run(stored(url, "c"))
    assert (chat.messages[1], chat.status) == (reply, "completed")
    assert texts(chat.messages)[3].endswith("38 39")
    assert "Traceback" not in server.log()
