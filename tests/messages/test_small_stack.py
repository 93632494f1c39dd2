"""The deepest value that is allowed fits a thread with musl's default stack of 128 KiB."""

import asyncio
import functools
import json
import os
import subprocess
import sys
import threading

import pytest

import uimessage as ui
from chat import assistant, call, read, to_sse, user
from uimessage.providers import anthropic, openai_chat, openai_responses

DEEP = functools.reduce(lambda value, _: {"a_b": value}, range(250), 1)
START = {"type": "start", "messageMetadata": DEEP}
CALL = call(
    input=DEEP, output=DEEP, callProviderMetadata={name: {"caller": DEEP} for name in ("openai", "anthropic")}
)
CHAT = [user() | {"parts": [{"type": "data-x", "data": DEEP}]}, assistant(CALL) | {"metadata": DEEP}]
TEXTS = {"deep": json.dumps(DEEP), "chat": json.dumps(CHAT, indent=1), "stream": to_sse(START, START)}


def stream():
    def execute(writer):
        writer.write({"type": "finish-step"})

    options = {"original_messages": CHAT, "on_step_end": lambda step: step.messages}
    asyncio.run(read(ui.create_ui_message_stream(execute, **options)))


WAYS = {
    "assemble": lambda: (ui.assemble([START, START]), ui.assemble(TEXTS["stream"])),
    "continue": lambda: ui.Assembler(CHAT[1]).message,
    "convert": lambda: [ui.convert_to_model_messages(chat) for chat in (CHAT, TEXTS["chat"])],
    "convert_json": lambda: [ui.convert_json(chat) for chat in (CHAT, TEXTS["chat"])],
    "validate": lambda: [ui.validate_ui_messages(chat) for chat in (CHAT, TEXTS["chat"])],
    "apply": lambda: ui.parse_chat_request({"messages": CHAT[:1]}).apply(CHAT[:1]),
    "partial": lambda: ui.parse_partial_json(TEXTS["deep"][:-9]),
    "sign": lambda: ui.Approvals("k", scope=DEEP, claim=bool),
    "request": lambda: [
        each.to_request(ui.convert_json(CHAT)) for each in (anthropic, openai_chat, openai_responses)
    ],
    "restore": lambda: ui.to_ui_messages(ui.convert_json(CHAT)),
    "stream": stream,
}


def in_a_small_thread(way):
    results = []
    threading.stack_size(128 << 10)
    thread = threading.Thread(target=lambda: results.append(way()))
    thread.start()
    thread.join()
    assert results


@pytest.mark.parametrize("name", WAYS)
def test_the_deepest_value_fits_the_smallest_stack(name):
    # A new process, since the C library would hand out the large stack of a thread that has ended.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, __file__, name], env=environment, timeout=120).returncode == 0


if __name__ == "__main__":
    in_a_small_thread(WAYS[sys.argv[1]])
