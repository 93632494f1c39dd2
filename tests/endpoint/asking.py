"""Short ways to make one request of a model."""

import traceback

import pytest

import uimessage as ui
from models.wire import EVENTS, frames
from uimessage.providers import Endpoint, ModelRequest, openai_chat

KEY = "sk-test-0123456789abcdefghij"
HI = ModelRequest(b'[{"role":"user","content":"hi"}]')
HELLO = EVENTS["openai-chat"]("Hello")
HELLO_BYTES = b"".join(frames(HELLO)) + b"data: [DONE]\n\n"


def chat_model(url, **options):
    return openai_chat.Model(Endpoint(url, **{"api_key": KEY} | options), "m")


async def body_of(model, request=HI):
    async with model.respond(request) as response:
        return b"".join([piece async for piece in response.pieces])


async def error_of(model):
    with pytest.raises(ui.ProviderError) as caught:
        await body_of(model)
    return caught.value


def all_that_shows(error):
    """Whatever a log or an error tracker could print of an exception and of those behind it."""
    shown = "".join(traceback.format_exception(error))
    while error is not None:
        shown += repr(error) + repr(vars(error))
        error = error.__cause__ or error.__context__
    return shown
