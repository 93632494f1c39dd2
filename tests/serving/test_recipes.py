"""The Django and Flask recipes keep the response's guarantee."""

import json
import signal

import pytest

import uimessage as ui
from chat import kinds, of_sse, text_of
from processes import eventually
from serving.servers import Reading, body, serve

pytestmark = pytest.mark.packages

WHITENOISE = {"MIDDLEWARE": "whitenoise.middleware.WhiteNoiseMiddleware"}
SETUPS = {
    "django": ("django_chat", ["uvicorn"], {}),
    "django on granian": ("django_chat", ["granian"], {}),
    "django behind sync middleware": ("django_chat", ["uvicorn"], WHITENOISE),
    "flask": ("flask_chat", ["gunicorn"], {}),
    "flask, preloaded": ("flask_chat", ["gunicorn", "--preload"], {}),
    "flask on gevent": ("flask_chat", ["gunicorn", "-k", "gevent"], {}),
    "flask on gevent, preloaded": ("flask_chat", ["gunicorn", "-k", "gevent", "--preload"], {}),
}
every_recipe = pytest.mark.parametrize(("recipe", "server", "variables"), SETUPS.values(), ids=SETUPS)


@every_recipe
def test_a_recipe_runs_as_it_is(tmp_path, recipe, server, variables):
    with serve(tmp_path, *server, app=f"{recipe}:app", **variables) as server:
        server.http.post("/api/chat", json=body("c", "one"))
        response = server.http.post("/api/chat", json=body("c", "two"))
        assert text_of(ui.assemble(response.content)) == "This chat has 3 messages."
        assert response.headers["content-type"] == "text/event-stream"
        assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
        response = server.http.post("/api/chat", json={"messages": [{}]})
        assert (response.status_code, response.json()["detail"].split(":")[0]) == (400, "messages[0].id")


@every_recipe
def test_each_way_to_end_is_saved_once(tmp_path, recipe, server, variables):
    with serve(tmp_path, *server, app="serving.recipe:app", RECIPE=recipe, **variables) as server:
        with server.post("finished", "slow", "/api/chat") as response:
            reading = Reading(response).until(b"before")
            server.open_gate("recipe")
            assert ui.assemble(reading.rest()) == server.saves("finished")[0]["messages"][-1]
        with server.post("idle", "slow", "/api/chat") as response:
            Reading(response).until(b"before")
        eventually(lambda: server.saves("idle"))
        with server.post("stalled", "flood", "/api/chat") as response:
            Reading(response).until(b"data-tick")
        eventually(lambda: server.saves("stalled"))
        with server.post("sigterm", "slow", "/api/chat") as response:
            reading = Reading(response).until(b"before")
            server.process.send_signal(signal.SIGTERM)
            assert kinds(of_sse(reading.rest()))[-1] == "error"
    expected = {"finished": ["before after"], "idle": ["before"], "stalled": [""], "sigterm": ["before"]}
    assert {id: [text_of(save["messages"][-1]) for save in server.saves(id)] for id in expected} == expected
    assert json.loads((tmp_path / "counts.json").read_text())["sources"] == 0
