"""Nothing is left behind by a stream or a call."""

import gc
import json
import sys
import weakref

import pytest

import uimessage as ui
from chat import OPEN, assistant, call, delta, read, source, to_sse, turns, user


async def test_a_finished_stream_is_freed_without_the_cycle_collector():
    class Save:
        def __call__(self, end):
            pass

    def execute(writer):
        writer.merge(ui.create_ui_message_stream(lambda inner: inner.merge(source(OPEN, delta("a")))))

    gc.disable()
    try:
        stream = ui.create_ui_message_stream(execute, on_end=(save := Save()))
        await read(stream.sse())
        alive = weakref.ref(save)
        del stream, save
        await turns()
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.skipif(not sys.getallocatedblocks(), reason="this interpreter does not count its blocks")
def test_calls_leak_no_objects():
    history = [user(), assistant(call(output={"rows": [1.5, "é\n", 10**30]}))]
    text, data = json.dumps(history), to_sse(OPEN, delta("a"))

    def blocks_after(rounds):
        for _ in range(rounds):
            for given in history, text:
                ui.convert_to_model_messages(given), ui.convert_json(given), ui.validate_ui_messages(given)
            ui.assemble(ui.SSEDecoder().feed(data))
            with pytest.raises(ui.ValidationError):
                ui.encode_sse({"type": "?"})
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(100)
    assert blocks_after(2000) - before < 500
