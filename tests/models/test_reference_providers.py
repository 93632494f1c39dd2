"""A reply is stored as the AI SDK's own providers store it, so either server can continue it."""

import base64
import json
import subprocess

import pytest

import uimessage as ui
from chat import user
from models.samples import SAMPLES
from models.wire import ALL_EVENTS, ALL_MODULES, decode, on_the_wire
from processes import ROOT
from uimessage.testing import Call, Reasoning

pytestmark = pytest.mark.node

PIECES = (Reasoning("Think."), "Say.", Call("f", {"a": 1}, "c"))
STREAMS = SAMPLES | {
    format: (format, ALL_EVENTS[format](*PIECES))
    for format in ("openai-responses", "anthropic", "google", "bedrock")
}
SHOWN = (
    "type",
    "state",
    "text",
    "toolCallId",
    "toolName",
    "input",
    "output",
    "errorText",
    "providerExecuted",
)


@pytest.fixture(scope="module")
def references():
    streams = [
        (format, base64.b64encode(b"".join(on_the_wire(format, events))).decode())
        for format, events in STREAMS.values()
    ]
    command = ["node", ROOT / "tests/node/providers.mjs"]
    output = subprocess.run(command, input=json.dumps(streams), stdout=subprocess.PIPE, text=True, check=True)
    return dict(zip(STREAMS, json.loads(output.stdout), strict=True))


def shown(parts):
    def cited(part):
        return [citation["source"]["id"] for citation in part.get("citations", [])]

    kept = [part for part in parts if part["type"] != "custom"]
    # Gemini gives the code that it runs no id, so each side makes one.
    kept = [part | {"toolCallId": None} if "language" in part.get("input", ()) else part for part in kept]
    return [([part.get(key) for key in (*SHOWN, "url", "title")], cited(part)) for part in kept]


@pytest.mark.parametrize("name", STREAMS)
async def test_a_reply_has_the_references_parts_and_next_request(name, references):
    (format, events), theirs = STREAMS[name], references[name]
    _, end = await decode(format, events)
    assert shown(end.response_message["parts"]) == shown(theirs["parts"])
    assert end.finish_reason == theirs["finishReason"]

    def next_request(parts):
        history = ui.convert_to_model_messages([user(), {"role": "assistant", "parts": parts}, user()])
        return ALL_MODULES[format].to_request(history)

    assert next_request(end.response_message["parts"]) == next_request(theirs["parts"])
