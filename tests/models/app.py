"""A chat route on a real vendor client. Its store is a folder, so that several workers can share it."""

import json
import os
from pathlib import Path

from fastapi import FastAPI, Request, Response

import uimessage as ui
from models.loopback import client
from uimessage.providers import anthropic
from uimessage.starlette import UIMessageStreamResponse, read_chat_request

FOLDER = Path(os.environ["FOLDER"])
app = FastAPI()
model = anthropic.Model(client("anthropic", os.environ["PROVIDER"]), "m")


@ui.tool(needs_approval=lambda input: input["amount"] > 10)
def pay(amount: float):
    with (FOLDER / "paid").open("a") as file:
        print(amount, file=file)
    return "Paid."


tools = {"pay": pay}


def claim(approval_id):
    try:
        (FOLDER / f"claimed-{approval_id}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@app.post("/chat")
async def chat(request: Request) -> Response:
    body = await read_chat_request(request)
    file, version = FOLDER / f"{body.id}.jsonl", int(request.headers["x-client-version"])
    stored = json.loads(file.read_text().splitlines()[-1])["messages"] if file.exists() else []
    messages = body.apply(stored, tools=tools)
    history, approvals = (
        ui.convert_to_model_messages(messages, tools=tools),
        ui.Approvals("k", scope=body.id, claim=claim),
    )
    result = ui.stream_text(model, history, tools=tools, approvals=approvals)

    async def execute(writer):
        writer.data("status", "searching", transient=True)
        writer.merge(ui.to_ui_message_stream(result, on_end=lambda end: writer.set_outcome(end.outcome)))

    async def save(end):
        record = {
            "messages": end.messages,
            "status": end.outcome.status,
            "tokens": result.usage.output_tokens,
        }
        with file.open("a") as lines:
            print(json.dumps(record), file=lines)

    stream = ui.create_ui_message_stream(
        execute, original_messages=messages, on_end=save, client_version=version
    )
    return UIMessageStreamResponse(stream)
