"""Vercel's Python package `ai`, which needs Python 3.12. It writes from its own events, assembles no UI
message, and converts to its own classes."""

import pydantic
from ai.types import events
from ai.ui import ai_sdk

from jobs import flow, last


class Body(pydantic.BaseModel):
    messages: list[ai_sdk.UIMessage]


def stream(tokens, paced):
    async def reply():
        yield events.TextStart(block_id="0")
        async for token in flow(tokens, paced):
            yield events.TextDelta(chunk=token, block_id="0")
        yield events.TextEnd(block_id="0")

    return ai_sdk.to_sse(reply())


def convert(bodies):
    return last(lambda body: ai_sdk.to_messages(Body.model_validate_json(body).messages)[0], bodies)


def validate(bodies):
    return last(Body.model_validate_json, bodies)
