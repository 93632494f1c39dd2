"""A route for a graph whose tool asks before it pays."""

import json
import os
from pathlib import Path

from fastapi import FastAPI, Request, Response
from langgraph.types import interrupt

from integrations.graphs import FakeModel, agent, reply
from uimessage.chats import Chats
from uimessage.starlette import UIMessageStreamResponse, read_chat_request
from uimessage.testing import Call

FOLDER = Path(os.environ["FOLDER"])


def pay(amount: int):
    """Pay."""
    if not interrupt(f"Pay {amount}?"):
        return "Not paid."
    with (FOLDER / "paid").open("a") as file:
        print(amount, file=file)
    return "Paid."


def answer(messages):
    return (
        Call("pay", {"amount": 5}, "c")
        if messages[-1].text == "Pay."
        else f"{len(messages)}: {messages[-1].text}"
    )


app, chats, graph = FastAPI(), Chats(f"sqlite:///{FOLDER}/chats.db"), agent(FakeModel(replies=answer), pay)


@app.post("/chat")
async def chat(request: Request) -> Response:
    body = await read_chat_request(request)

    def save(end):
        with (FOLDER / f"{body.id}.jsonl").open("a") as lines:
            print(json.dumps({"messages": end.messages}), file=lines)

    version = int(request.headers["x-client-version"])
    stream = await chats.reply(
        body,
        lambda turn: reply(graph, turn.messages, body.id),
        owner="me",
        on_end=save,
        client_version=version,
    )
    return UIMessageStreamResponse(stream)
