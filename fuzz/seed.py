"""Writes a starting corpus for each fuzz target, from the generator of the property tests."""

import json
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from generate import Inputs  # noqa: E402
from models.samples import SAMPLES  # noqa: E402
from models.test_neutral_events import EVERY_KIND, HOSTED_CALLS  # noqa: E402
from models.wire import ALL_EVENTS, on_the_wire  # noqa: E402
from uimessage.testing import Call, Reasoning  # noqa: E402


def lines(values):
    return "\n".join(map(json.dumps, values))


def response(inputs, format):
    usual = ALL_EVENTS[format](Reasoning("Hm."), "So.", Call("f", {"a": 1}, "c"))
    return inputs.choice([usual, *(events for own, events in SAMPLES.values() if own == format)])


SEEDS = {
    "json": lambda inputs: inputs.json_text(inputs.value(3)),
    "partial": Inputs.unfinished_json,
    "sse": lambda inputs: inputs.sse(inputs.some(inputs.chunk, 2)).decode(),
    "chunks": lambda inputs: lines([inputs.message(), *inputs.some(inputs.chunk, 20)][inputs.flag() :]),
    "messages": lambda inputs: json.dumps(
        {"messages": inputs.history(), **inputs.maybe(messageId=lambda: "m")}
    ),
    **{format: lambda inputs, format=format: lines(response(inputs, format)) for format in ALL_EVENTS},
    "neutral": lambda inputs: lines([*HOSTED_CALLS, *EVERY_KIND]),
    "aws-frames": lambda inputs: b"".join([b"\x20", *on_the_wire("bedrock", response(inputs, "bedrock"))]),
}

for target, make in SEEDS.items():
    (folder := HERE / "corpus" / target).mkdir(parents=True, exist_ok=True)
    for seed in range(300):
        data = make(Inputs(seed))
        (folder / f"seed-{seed}").write_bytes(data if isinstance(data, bytes) else data.encode())
