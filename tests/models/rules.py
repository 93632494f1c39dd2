"""What each provider refuses in a request, beyond the types of its SDK."""

import json
import re
from itertools import pairwise


def check_chat(request):
    waiting = []
    for message in request["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            continue
        assert not waiting
        assert message["content"] or message["tool_calls"]
        for call in message.get("tool_calls", []):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.append(call["id"])
    assert not waiting


def check_responses(request):
    items = request["input"]
    ids = [item["id"] for item in items if "id" in item]
    of_type = lambda kind: [item for item in items if item.get("type") == kind]  # noqa: E731
    calls = [item["call_id"] for item in of_type("function_call")]
    assert len(ids) == len(set(ids))
    assert len(calls) == len(set(calls))
    assert calls == [item["call_id"] for item in of_type("function_call_output")]
    assert not of_type("item_reference")
    for item, following in pairwise([*items, {"role": "user"}]):
        if item.get("type") == "reasoning":
            assert item["encrypted_content"]
            assert following.get("role") != "user"


def check_anthropic(request):
    messages, waiting, hosted, seen = request["messages"], [], set(), set()
    assert all(a["role"] != b["role"] for a, b in pairwise(messages))
    for message in messages:
        blocks = message["content"]
        assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting
        assert "thinking" not in blocks[-1]["type"]
        waiting = []
        for block in blocks:
            if block["type"] == "text":
                assert block["text"].strip()
                assert not waiting
                assert message["role"] == "assistant" or not hosted
            elif block["type"] == "thinking":
                assert block["signature"]
            elif block["type"].endswith("tool_use"):
                assert re.fullmatch(r"[\w-]+", block["id"], re.ASCII)
                assert block["id"] not in seen
                assert isinstance(block["input"], dict)
                seen.add(block["id"])
                (waiting.append if block["type"] == "tool_use" else hosted.add)(block["id"])
            elif block["type"].endswith("_tool_result"):
                assert not waiting
                hosted.remove(block["tool_use_id"])
    assert not waiting


CHECKS = {"openai-chat": check_chat, "openai-responses": check_responses, "anthropic": check_anthropic}
