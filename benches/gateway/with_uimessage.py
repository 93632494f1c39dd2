"""The gateway on uimessage: check the request, call the model, stream the reply, save it."""

import os

import openai
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import uimessage as ui
from uimessage.providers import openai_chat
from uimessage.starlette import UIMessageStreamResponse, read_chat_request

http = openai.DefaultAioHttpClient() if os.environ["TRANSPORT"] == "aiohttp" else None
model = openai_chat.Model(
    openai.AsyncOpenAI(api_key="unused", base_url=os.environ["PROVIDER"], http_client=http), "m"
)
saved = {}


async def chat(request):
    body = await read_chat_request(request)
    messages = body.apply([])
    result = ui.stream_text(model, ui.convert_to_model_messages(messages))

    def execute(writer):
        writer.merge(ui.to_ui_message_stream(result, on_end=lambda end: writer.set_outcome(end.outcome)))

    def save(end):
        saved[body.id] = end.response_message["parts"][-1]["text"]

    return UIMessageStreamResponse(
        ui.create_ui_message_stream(execute, original_messages=messages, on_end=save)
    )


app = Starlette(
    routes=[
        Route("/chat", chat, methods=["POST"]),
        Route("/saved", lambda _: JSONResponse(list(saved.values()))),
    ]
)
