"""The routes that `useChat` calls."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from assistant import SYSTEM, choose_model, tools
from fastapi import Cookie, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from store import Store

import uimessage as ui
from uimessage.resume import ResumableStreams, StreamInUseError
from uimessage.starlette import UIMessageStreamResponse, read_chat_request

HERE = Path(__file__).parent
store = Store(Path(os.environ.get("CHAT_DB", HERE / "chats.db")))
streams = ResumableStreams()
model = choose_model()

# A random cookie stands in for a login.
User = Annotated[str, Cookie(alias="chat_user")]


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    await ui.shutdown(10)


app = FastAPI(lifespan=lifespan)


@app.post("/api/chat")
async def chat(request: Request, user: User) -> Response:
    body = await read_chat_request(request)
    await streams.stop(body.id, owner=user)  # A reply that is still going is saved before the load.
    messages = body.apply(await store.load(user, body.id), tools=tools)
    await store.save(user, body.id, messages)  # A page that reloads mid-answer shows the question.
    result = ui.stream_text(
        model,
        ui.convert_to_model_messages(messages, tools=tools),
        system=SYSTEM,
        tools=tools,
        approvals=ui.Approvals(store.secret, scope=(user, body.id)),
    )

    async def execute(writer: ui.UIMessageStreamWriter) -> None:
        writer.data("status", "Answering…", transient=True)
        writer.merge(ui.to_ui_message_stream(result, on_end=lambda end: writer.set_outcome(end.outcome)))

    async def save(end: ui.EndEvent) -> None:
        await store.save(user, body.id, end.messages)

    stream = ui.create_ui_message_stream(execute, original_messages=messages, on_end=save)
    try:
        return UIMessageStreamResponse(await streams.start(body.id, stream, owner=user))
    except StreamInUseError:
        raise HTTPException(409, "This chat is being answered in another tab.") from None


@app.get("/api/chat/{id}")
async def history(id: str, user: User) -> Response:
    return Response(await store.load(user, id), media_type="application/json")


@app.get("/api/chat/{id}/stream")
async def resume(id: str, user: User) -> Response:
    return UIMessageStreamResponse(await streams.resume(id, owner=user))


@app.post("/api/chat/{id}/stop", status_code=204)
async def stop(id: str, user: User) -> None:
    await streams.stop(id, owner=user)


@app.get("/")
async def page(user: User = "") -> Response:
    response = FileResponse(HERE / "web/dist/index.html", headers={"cache-control": "no-store"})
    response.set_cookie("chat_user", user or secrets.token_urlsafe(), max_age=365 * 86400, httponly=True)
    return response


app.mount("/", StaticFiles(directory=HERE / "web/dist"))
