"""uimessage gives the answers of the real npm package, and the real older clients can follow it."""

import pytest

import uimessage as ui
from chat import accepted_by, kinds, read
from generate import Inputs
from messages.reference import OPERATIONS, ask, disagreements

pytestmark = pytest.mark.node


@pytest.mark.parametrize("operation", OPERATIONS)
async def test_generated_cases_get_the_npm_packages_answers(operation):
    assert (await disagreements(operation, range(1000)))[:1] == []


def visible(message):
    """What every version of the client keeps of a message. It draws a step only with what follows it."""
    keys = ("type", "text", "state", "toolCallId", "output", "errorText", "data", "url")
    return [{key: part.get(key) for key in keys} for part in message["parts"] if part["type"] != "step-start"]


@pytest.mark.parametrize("version", [5, 6, 7])
async def test_each_client_follows_whatever_the_writer_lets_through(version):
    questions, ends = [], []
    for seed in range(300):
        inputs = Inputs(seed)

        def execute(writer, inputs=inputs):
            accepts = accepted_by(writer.write)
            writer.data("first", 1)
            for chunk in inputs.some(inputs.chunk, 60):
                if chunk["type"] != "error":
                    # Client 5 keeps a call's first name, and no real call changes its name.
                    accepts(chunk | {"toolName": "f"} if "toolName" in chunk else chunk)

        stream = ui.create_ui_message_stream(execute, client_version=version, on_end=ends.append)
        questions.append({"sse": b"".join(await read(stream.sse())).decode(), "version": version})
    for answer, end in zip(ask("client", questions), ends, strict=True):
        assert answer["ok"]["errors"] == []
        assert visible(answer["ok"]["seen"][-1]) == visible(end.response_message)
    assert {"text", "tool-f", "dynamic-tool"} <= {
        kind for end in ends for kind in kinds(end.response_message["parts"])
    }
