"""Old chats come from the real AI SDK 4, and `check` is held against the real client."""

import json
import subprocess
from pathlib import Path

import pytest

import uimessage as ui
from chat import accepted_by, to_sse
from generate import Inputs
from messages.reference import ask
from uimessage import bulk

pytestmark = pytest.mark.node

SCRIPT = Path(__file__).parents[1] / "node" / "stored-by-v4.mjs"


def gist(part):
    """What a part tells a model, in words that fit both versions."""
    anthropic = part.get("providerOptions", {}).get("anthropic", {})
    match part["type"]:
        case "text":
            return "text", part["text"]
        case "reasoning" | "redacted-reasoning":
            seal = part.get("signature") or part.get("data") or next(iter(anthropic.values()))
            return "reasoning", part.get("text", ""), seal
        case "tool-call":
            return "call", part["toolCallId"], part["toolName"], part.get("args") or part["input"]
        case "tool-result":
            return "result", part["toolCallId"], part.get("result") or part["output"]["value"]
    data = part.get("image") or part["data"]
    return "file", data if isinstance(data, str) else data["url"].removeprefix("data:image/png;base64,")


def gists(messages):
    return [
        (
            m["role"],
            [("text", m["content"])] if isinstance(m["content"], str) else list(map(gist, m["content"])),
        )
        for m in messages
    ]


def test_a_model_sees_what_ai_sdk_4_would_have_shown_it():
    output = subprocess.run(["node", SCRIPT], stdout=subprocess.PIPE, check=True).stdout
    chats = list(map(json.loads, output.splitlines()))
    assert len(chats) == 20
    for chat in chats:
        assert gists(ui.convert_to_model_messages(chat["messages"])) == gists(chat["core"])
    upgraded = [ui.validate_ui_messages(chat["messages"]) for chat in chats]
    assert ask("validate", [{"messages": messages} for messages in upgraded]) == [{"ok": True}] * 20
    keys = {key for messages in upgraded for message in messages for key in message}
    assert keys == {"id", "role", "parts", "createdAt"}


def test_check_fails_exactly_when_the_client_does(tmp_path):
    streams, verdicts = [], []
    for seed in range(1500):
        inputs = Inputs(seed)
        chunks = [{"type": "start"}, *inputs.chunks(accepted_by(ui.Assembler().add), 8)]
        at = inputs.randrange(len(chunks))
        chunks[at] = inputs.choice(
            [inputs.damaged(chunks[at]), inputs.chunk(), chunks[at] | {"message_id": ""}]
        )
        streams.append(to_sse(*chunks))
        (tmp_path / "reply.sse").write_bytes(streams[-1])
        verdicts.append(bulk.check(tmp_path).faults)
    answers = ask("client", [{"sse": stream.decode(), "version": 7} for stream in streams])
    for stream, faults, answer in zip(streams, verdicts, answers, strict=True):
        assert bool(faults) == bool(answer["ok"]["errors"]), (stream, faults, answer["ok"]["errors"])
    assert 300 < sum(map(bool, verdicts)) < 1200
